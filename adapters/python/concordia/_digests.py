"""Digests of weights, for identities. All are SHA-256, in hexadecimal."""

import contextlib
import ctypes
import hashlib
import os
import re
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from concordia._errors import InvalidError

_CACHE_FOLDER = "file-digests-1"
_PIECE_BYTES = 64 << 20

# A file this young could change again within the same tick of its file system's clock.
_SETTLED_NS = 3 * 10**9


def of_tensors(tensors: Iterable[tuple[str, Any]]) -> str:
    """Covers each PyTorch tensor's name, type, shape and values, but not its strides or device."""
    digest = hashlib.sha256()
    for name, tensor in tensors:
        digest.update(f"{(name, str(tensor.dtype), tuple(tensor.shape))!a}\n".encode())
        for piece in _pieces(name, tensor):
            digest.update(piece)
    return digest.hexdigest()


def _pieces(name: str, tensor: Any) -> Iterable[memoryview]:
    torch = sys.modules["torch"]
    plain = tensor.detach()
    if (
        type(plain) is not torch.Tensor
        or plain.is_meta
        or plain.is_quantized
        or plain.layout is not torch.strided
    ):
        raise InvalidError(f"cannot digest {name}, which is not a plain tensor with values")
    flat = plain.resolve_conj().resolve_neg().reshape(-1)
    for part in flat.split(_PIECE_BYTES // flat.element_size()):
        piece = part.cpu().contiguous()
        if piece.numel():
            yield memoryview((ctypes.c_char * piece.nbytes).from_address(piece.data_ptr()))


def of_file(path: str | os.PathLike[str]) -> str:
    """The file is read only if it has been touched since this user last asked."""
    with open(path, "rb", buffering=0) as file:
        facts = os.fstat(file.fileno())
        is_settled = time.time_ns() - facts.st_ctime_ns > _SETTLED_NS
        stamp = _stamp(facts)
        entry = _cache_entry(os.path.realpath(path))
        if entry and (digest := _recall(entry, stamp)):
            return digest
        digest = hashlib.file_digest(file, "sha256").hexdigest()
        if _stamp(os.fstat(file.fileno())) != stamp:
            raise InvalidError(f"{os.fspath(path)} changed while it was being read")
    if entry and is_settled:
        _remember(entry, f"{stamp} {digest}\n")
    return digest


def _stamp(facts: os.stat_result) -> str:
    """No program can set ctime back, as `cp -p` and `touch -r` do mtime."""
    return f"{facts.st_dev} {facts.st_ino} {facts.st_size} {facts.st_mtime_ns} {facts.st_ctime_ns}"


def _cache_entry(path: str) -> Path | None:
    """None if there is no folder that only this user can write."""
    try:
        home = os.environ.get("XDG_CACHE_HOME", "")
        usual = Path(home if os.path.isabs(home) else Path.home() / ".cache", "concordia")
        root = Path(os.environ.get("CONCORDIA_CACHE") or usual)
        root.mkdir(0o700, parents=True, exist_ok=True)
        folder = root / _CACHE_FOLDER
        folder.mkdir(0o700, exist_ok=True)
        facts = folder.lstat()
    except (OSError, RuntimeError):
        return None
    if facts.st_uid != os.geteuid() or facts.st_mode & 0o022:
        return None
    return folder / hashlib.sha256(os.fsencode(path)).hexdigest()


def _recall(entry: Path, stamp: str) -> str | None:
    try:
        line = entry.read_text("ascii", "replace")
    except OSError:
        return None
    match = re.fullmatch(rf"{stamp} ([0-9a-f]{{64}})\n", line)
    return match[1] if match else None


def _remember(entry: Path, line: str) -> None:
    with contextlib.suppress(OSError), tempfile.TemporaryDirectory(dir=entry.parent) as scratch:
        draft = Path(scratch, "entry")
        draft.touch(0o600)
        draft.write_text(line)
        draft.replace(entry)
