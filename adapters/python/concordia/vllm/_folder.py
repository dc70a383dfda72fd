"""The folder of stores: one for each identity and rank, so that no server spoils another's."""

import os
from pathlib import Path
from typing import NamedTuple

from concordia._errors import DamagedError
from concordia._store import Store
from concordia.vllm._protocol import Unprotected

_FORMAT = 1  # of the objects' names and contents
_NAME_DIGITS = 12


class Identity(NamedTuple):
    weights: str  # a digest
    settings: str  # a digest of all else that decides a block's bytes
    rank: str
    summary: str  # the settings that people ask about

    def __str__(self) -> str:
        return (
            f"vllm/{_FORMAT}: {self.summary}, rank {self.rank}, "
            f"weights {self.weights}, settings {self.settings}"
        )


def store_path(identity: Identity) -> Path:
    if given := os.environ.get("CONCORDIA_STORE"):
        folder = _own_folder(Path(given))
    else:
        folder = _own_folder(_own_folder(Path(f"/dev/shm/concordia-{os.geteuid()}")) / "vllm")
    digests = (digest[:_NAME_DIGITS] for digest in (identity.weights, identity.settings))
    return folder / f"vllm-{'-'.join(digests)}-{identity.rank}"


def _own_folder(folder: Path) -> Path:
    """In a folder that is shared, as a volume may be, the runtime checks each file's owner."""
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except FileExistsError:
        raise Unprotected(f"{folder} must be a folder, for a store for each rank") from None
    if folder.is_symlink() and folder.lstat().st_uid not in (0, os.geteuid()):
        raise Unprotected(f"{folder} is another user's symbolic link")
    return folder


def open_store(path: Path, identity: Identity) -> tuple[Store, str]:
    """Also says why it is empty, where that may come as a surprise."""
    reason = "" if path.exists() else _why_new(path, identity)
    try:
        return Store(path, identity=str(identity)), reason
    except DamagedError as damage:
        return Store(path, identity=str(identity), fresh=True), str(damage)


def _why_new(path: Path, identity: Identity) -> str:
    weights = {other.name.split("-")[1] for other in path.parent.glob(f"vllm-*-*-{identity.rank}")}
    if identity.weights[:_NAME_DIGITS] in weights:
        return f"the state in {path.parent} is for other settings than these ({identity.summary})"
    return f"the state in {path.parent} is for other weights" if weights else ""
