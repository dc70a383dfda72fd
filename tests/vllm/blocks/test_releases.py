"""A release's blocks are found under the same names, and fill a pool with the same bytes."""

import hashlib
import time
from types import SimpleNamespace

import pytest
from concordia.vllm._files import Weights, digest_of
from concordia.vllm._folder import Identity
from concordia.vllm._names import BASE_MODEL, Chain
from concordia.vllm._pool import Pool
from concordia.vllm._protocol import Block, Plan
from concordia.vllm._rank import Rank
from releases import RELEASES, pack, unpack

np = pytest.importorskip("numpy")

BLOCKS, BLOCK_SIZE = 8, 4
IMAGE = SimpleNamespace(identifier="c" * 64, mm_position=SimpleNamespace(offset=5, length=2))
REQUESTS = [(BASE_MODEL, None, []), (BASE_MODEL, "a tenant", []), ("d" * 64, None, [IMAGE])]


def filled_layers():
    """Two shapes, of which one is strided and has two pages to a block."""
    noise = np.frombuffer(hashlib.shake_128(b"pool").digest(4096), "<u2").copy()
    wide = noise[:1536].reshape(3, BLOCKS, 2, BLOCK_SIZE, 8)
    split = noise[1536:].reshape(2 * BLOCKS, BLOCK_SIZE // 2, 2, 8).transpose(0, 2, 1, 3)
    return [wide[0], split, wide[1], wide[2]]


def blocks():
    names = []
    for adapter, salt, media in REQUESTS:
        tokens = list(range(70000, 70000 + 2 * BLOCK_SIZE))
        request = SimpleNamespace(all_token_ids=tokens, cache_salt=salt, mm_features=media)
        chain = Chain(request, BLOCK_SIZE, adapter)
        chain.extend(2)
        names += chain.names
    return [Block(name, index) for index, name in enumerate(names)]


def open_rank(layers, model):
    """The real settings hold vLLM's version and the device's name, so these stand in for them."""
    pool = Pool(layers, BLOCKS)
    settings = digest_of({"page": pool.geometry, "cache": "auto"})
    return Rank(pool, Identity(Weights(model, time.time_ns()).digest, settings, "0.1", "a summary"))


@pytest.mark.parametrize("release", RELEASES)
def test_its_blocks_are_restored(stores, release):
    names = unpack(release, "vllm", stores.parent)
    assert [block.name for block in blocks()] == names
    layers, expected = filled_layers(), filled_layers()
    for layer in layers:
        layer[: len(layer) // BLOCKS * len(names)] = 0
    rank = open_rank(layers, stores.with_name("model"))
    report = rank.take_report()
    assert (report.found, report.notices) == (set(names), {})
    assert rank.load(Plan(loads={"request": blocks()})) == []
    rank.close()
    assert all(map(np.array_equal, layers, expected))


def record(stores, monkeypatch):
    monkeypatch.setenv("CONCORDIA_SIZE", "1M")
    (model := stores.with_name("model")).mkdir()
    (model / "config.json").write_text("{}")
    (model / "model.safetensors").write_text("weights")
    rank = open_rank(filled_layers(), model)
    rank.save(Plan(saves=blocks()))
    rank.load(Plan(on_trial=True))  # which leaves the object that counts strikes
    rank.close()
    pack("vllm", stores.parent, [block.name for block in blocks()])
