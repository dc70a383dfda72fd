"""A release's files: what ckptctl says of a store, and the archives in releases/."""

import hashlib
import json
from pathlib import Path
from typing import Any

from releases import extract
from rig import Rig

FOLDER = Path(__file__).with_name("releases")
STORES = ["pushed", "pulled", "group/rank-0", "group/rank-1", "automatic", "unreplayable"]
CIRCUMSTANCES = ["store", "medium", "survives"]


def digests(rig: Rig, store: Path, epoch: int) -> dict[str, Any]:
    listing = json.loads(rig.ckptctl("ls", "--json", "--epoch", epoch, store).out)
    dump = rig.folder / "dump"
    for each in listing["objects"]:
        rig.ckptctl("dump", "--epoch", epoch, "--output", dump, store, each["name"])
        each["sha256"] = hashlib.sha256(dump.read_bytes()).hexdigest()
    return listing


def describe(rig: Rig, store: Path) -> dict[str, Any]:
    """All that does not depend on where the store lies, or on when it is asked."""
    status = {name: value for name, value in rig.status(store).items() if name not in CIRCUMSTANCES}
    del status["sealed"]["age_seconds"]
    return {
        "status": status,
        "log": json.loads(rig.ckptctl("log", "--json", "--changes", store).out),
        "verify": json.loads(rig.ckptctl("verify", "--json", store).out),
        "oldest": digests(rig, store, status["oldest_epoch"]),
        "newest": digests(rig, store, status["sealed"]["epoch"]),
    }


def unpack(archive: Path, folder: Path) -> dict[str, Any]:
    """Returns what its release said of each store."""
    extract(archive, folder)
    return json.loads((folder / "reports.json").read_text())
