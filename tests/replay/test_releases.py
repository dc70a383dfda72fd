"""A run that a release left in an automatic store is replayed, and carries on."""

import os
import re
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from releases import CKPTCTL, RELEASES, pack, unpack

PROGRAMS = Path(os.environ["TEST_BUILD"], "tests/replay")


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory(dir="/dev/shm", prefix="concordia-test-") as folder:
        yield Path(folder)


def run(store, **variables):
    """A journal is for one command line, so that names no folder."""
    options = ["--softgpu", "--store", store, "--size=1M", "--every=1", "--restarts=0"]
    return subprocess.run(
        [CKPTCTL, "run", *options, "--", "./released"],
        cwd=PROGRAMS,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )


@pytest.mark.parametrize("release", RELEASES)
def test_its_journal_is_replayed(folder, release):
    then = unpack(release, "replay", folder)
    now = run(folder / "store")
    assert then["resumption"] in now.stderr
    assert (now.returncode, now.stdout) == (0, then["output"])


def record(folder, tmp_path):
    whole = run(tmp_path / "whole")
    assert (whole.returncode, whole.stderr) == (0, "")
    assert run(folder / "store", CONCORDIA_FAULT="kill-commit@6").returncode == 128 + signal.SIGKILL
    (copy := tmp_path / "copy").touch(0o600)
    copy.write_bytes((folder / "store").read_bytes())
    (resumption,) = re.findall(r"resumed at step .* launches", run(copy).stderr)
    pack("replay", folder, {"output": whole.stdout, "resumption": resumption})
