"""Digests of the files that vLLM loads weights from."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from concordia import _digests
from concordia.vllm._protocol import Unprotected

_WEIGHTS = {".safetensors", ".bin", ".pt", ".gguf"}
_READERS = 4


class Weights:
    """A model or an adapter on disk. vLLM may have read it at any time after `since_ns`, so only
    files that are older than that are known to be the ones in use."""

    def __init__(self, path: Path, since_ns: int) -> None:
        self._path, self._since_ns = path.absolute(), since_ns
        self._files = _list_files(self._path)
        self._inodes = self._list_inodes()
        self.check_unchanged()
        with ThreadPoolExecutor(_READERS) as readers:
            digests = list(readers.map(_digests.of_file, self._files))
        self.check_unchanged()
        self.digest = digest_of(
            [(file.name, digest) for file, digest in zip(self._files, digests, strict=True)]
        )

    def check_unchanged(self) -> None:
        # A folder's own time shows that it was renamed into place, or that a file was.
        times = [each.stat().st_ctime_ns for each in (self._path, *self._files)]
        times += [
            each.lstat().st_ctime_ns
            for each in (*self._files, self._path, *self._path.parents)
            if each.is_symlink()
        ]
        if max(times) > self._since_ns or self._list_inodes() != self._inodes:
            raise Unprotected(f"{str(self._path)!r} has been written since vLLM started")

    def _list_inodes(self) -> list[int]:
        return [file.stat().st_ino for file in self._files]


def _list_files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    files = {file for file in path.glob("*") if file.suffix in _WEIGHTS | {".json", ".py"}}
    for index in path.glob("*.index.json"):
        shards = json.loads(index.read_bytes()).get("weight_map", {}).values()
        files.update(path / shard for shard in set(shards))
    files = {file for file in files if file.is_file()}
    if not any(file.suffix in _WEIGHTS for file in files):
        raise Unprotected(f"{str(path)!r} is not a folder of weights on this machine")
    return sorted(files)


def digest_of(facts: object) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True, default=str).encode()).hexdigest()
