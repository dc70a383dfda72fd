"""The archives in tests/releases, whose README says how they are made."""

import io
import json
import os
import subprocess
import tarfile
from pathlib import Path

RELEASES = ["0.1.0"]
FOLDER = Path(__file__).parents[2] / "releases"
CKPTCTL = Path(os.environ["TEST_BUILD"], "tools/ckptctl/ckptctl")


def pack(name, folder, facts):
    """Archives all the files under `folder` for this build's release, unless that has been done."""
    version = subprocess.check_output([CKPTCTL, "--version"], text=True).split()[-1]
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    files = {str(path.relative_to(folder)): path.read_bytes() for path in paths}
    files["facts.json"] = json.dumps(facts, indent=1).encode()
    (FOLDER / version).mkdir(exist_ok=True)
    with tarfile.open(FOLDER / version / f"{name}.tar.xz", "x:xz") as archive:
        for path, contents in files.items():
            member = tarfile.TarInfo(path)
            member.size = len(contents)
            archive.addfile(member, io.BytesIO(contents))


def extract(source, folder):
    """With the modes that a store and its folder must have."""
    with tarfile.open(source) as archive:
        for member in archive:
            path = folder / member.name
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600)
            path.write_bytes(archive.extractfile(member).read())


def unpack(release, name, folder):
    """Returns the facts that were packed with the files."""
    extract(FOLDER / release / f"{name}.tar.xz", folder)
    return json.loads((folder / "facts.json").read_text())
