import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import concordia
import pytest


@pytest.fixture(autouse=True)
def plain_settings(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name in [name for name in os.environ if name.startswith("CONCORDIA_")]:
        if name != "CONCORDIA_NVRTC":
            monkeypatch.delenv(name)


@pytest.fixture
def path():
    with tempfile.TemporaryDirectory(dir="/dev/shm", prefix="concordia-test-") as folder:
        yield Path(folder, "store")


@pytest.fixture
def store(path):
    with concordia.Store(path, identity="test", capacity=8 << 20) as store:
        yield store


@pytest.fixture
def run_python():
    """Runs source in a new interpreter, behind the words of `under` if there are any."""

    def run(source, *arguments, under=(), **variables):
        command = [*under, sys.executable, "-c", textwrap.dedent(source), *arguments]
        environment = os.environ | {name: str(value) for name, value in variables.items()}
        return subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=120, check=False
        )

    return run
