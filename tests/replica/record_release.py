"""Writes releases/VERSION.tar.xz with this build. It is no test: releases/README.md says when."""

import io
import json
import tarfile

from release import FOLDER, STORES, describe
from rig import BUILD, CKPTCTL, Rig


def write_single_store(rig: Rig) -> None:
    store = rig.folder / "pushed"
    rig.write(12, store)
    rig.push(store=store)
    assert json.loads(rig.ckptctl("compact", "--json", "--erase", store).out)["moved_bytes"] > 0
    rig.write(24, store)
    rig.push(store=store)
    rig.ckptctl("pull", rig.url, rig.folder / "pulled")
    assert rig.check(store) == rig.check(rig.folder / "pulled") == 24
    assert rig.status(store)["cache_bytes"] > 0


def write_group(rig: Rig) -> None:
    """Rank 1 has been rolled back once, and is ahead again."""
    rig.store = rig.folder / "group"
    assert rig.write_group([10, 14]) == {1}
    assert rig.write_group([20, 24]) == {11}
    assert rig.status(rig.store / "rank-1")["counters"]["rolled_back"] == 4
    assert [rig.check(rig.store / name) for name in ["rank-0", "rank-1"]] == [20, 24]
    rig.ckptctl("push", rig.store, rig.url + "/group")


def write_automatic_store(rig: Rig, name: str, flaw: str, code: int) -> None:
    prompt, store = rig.folder / f"{name}.prompt", rig.folder / name
    prompt.write_text("a prompt")
    options = ["--softgpu", "--store", store, "--size", "1M", "--every", "1", "--restarts", "0"]
    program = [BUILD / "tests/replay/unmodified", prompt]
    rig.finish(rig.start(CKPTCTL, "run", *options, "--", *program, FLAW=flaw), code)


def test_record(rig: Rig) -> None:
    rig.size = "4M"
    write_single_store(rig)
    write_group(rig)
    write_automatic_store(rig, "automatic", "crashes", 9)
    write_automatic_store(rig, "unreplayable", "has-callback", 0)
    names = [*STORES, "group/post-0", "group/post-1"]
    files = {name: (rig.folder / name).read_bytes() for name in names}
    for key in rig.sizes():
        files[key.replace(rig.prefix, "replica", 1)] = rig.server.get(key)
    reports = {name: describe(rig, rig.folder / name) for name in STORES}
    assert reports["automatic"]["status"]["counters"]["call_journal_bytes"] > 0
    assert reports["unreplayable"]["status"]["automatic"]["why_cold"]
    files["reports.json"] = json.dumps(reports, indent=1).encode()

    version = rig.ckptctl("--version").out.split()[-1]
    with tarfile.open(FOLDER / f"{version}.tar.xz", "x:xz", preset=9) as archive:
        for name, contents in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(contents)
            archive.addfile(member, io.BytesIO(contents))
