import hashlib
import os

import pytest
from concordia import InvalidError, _digests


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CONCORDIA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(_digests, "_SETTLED_NS", -(10**9))
    return tmp_path / "cache" / _digests._CACHE_FOLDER


@pytest.fixture
def weights(tmp_path):
    (tmp_path / "weights").write_bytes(b"first")
    return tmp_path / "weights"


@pytest.fixture
def reads(monkeypatch):
    files, real = [], hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda *given: files.append(given) or real(*given))
    return files


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def test_a_file_is_read_once(cache, weights, reads):
    assert _digests.of_file(weights) == _digests.of_file(weights) == sha256(b"first")
    assert len(reads) == 1
    assert [entry.stat().st_mode & 0o777 for entry in cache.iterdir()] == [0o600]


def test_a_change_that_keeps_size_and_time_is_seen(cache, weights):
    _digests.of_file(weights)
    before = weights.stat()
    while weights.stat().st_ctime_ns == before.st_ctime_ns:
        weights.write_bytes(b"other")
        os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert _digests.of_file(weights) == sha256(b"other")


def test_a_file_just_written_is_not_remembered(cache, weights, reads, monkeypatch):
    monkeypatch.setattr(_digests, "_SETTLED_NS", 3600 * 10**9)
    assert _digests.of_file(weights) == _digests.of_file(weights)
    assert len(reads) == 2


def test_a_cache_that_cannot_be_trusted_is_done_without(cache, weights, monkeypatch):
    digest = _digests.of_file(weights)
    [entry] = cache.iterdir()
    line = entry.read_bytes()
    for damaged in b"", line[:-5], b"\xff" + line:
        entry.write_bytes(damaged)
        assert _digests.of_file(weights) == digest
    entry.write_bytes(line.replace(digest.encode(), b"0" * 64))
    cache.chmod(0o777)
    assert _digests.of_file(weights) == digest
    monkeypatch.setenv("CONCORDIA_CACHE", str(weights / "not a folder"))
    assert _digests.of_file(weights) == digest


def test_tensors_differ_by_all_but_their_strides(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(_digests, "_PIECE_BYTES", 8)
    base = torch.arange(12, dtype=torch.bfloat16).reshape(3, 4)
    last_changed = base.clone()
    last_changed[-1, -1] = 0
    alike = [base, base.t().contiguous().t(), torch.nn.Parameter(base)]
    assert len({_digests.of_tensors([("a", tensor)]) for tensor in alike}) == 1
    unlike = [
        base,
        last_changed,
        base.view(torch.float16),
        base.reshape(4, 3),
        base[:0],
        base[0, 0],
    ]
    named = [("b", base), *(("a", tensor) for tensor in unlike)]
    assert len({_digests.of_tensors([pair]) for pair in named}) == len(named)
    with pytest.raises(InvalidError, match="cannot digest offloaded"):
        _digests.of_tensors([("offloaded", base.to("meta"))])
