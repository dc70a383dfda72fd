import os
import tempfile
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def stores(monkeypatch):
    for name in [name for name in os.environ if name.startswith("CONCORDIA_")]:
        if name != "CONCORDIA_NVRTC":
            monkeypatch.delenv(name)
    with tempfile.TemporaryDirectory(dir="/dev/shm", prefix="concordia-test-") as folder:
        monkeypatch.setenv("CONCORDIA_STORE", f"{folder}/stores")
        monkeypatch.setenv("CONCORDIA_SIZE", "16M")
        yield Path(folder, "stores")
