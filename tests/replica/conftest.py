import tempfile
from pathlib import Path

import pytest
from relay import Relay
from rig import Rig
from seaweed import MISSING, WEED, Seaweed


@pytest.fixture(scope="session")
def server():
    if not WEED.exists():
        pytest.skip(MISSING)
    with tempfile.TemporaryDirectory(prefix="concordia-seaweed-") as folder:
        server = Seaweed(folder)
        server.start()
        yield server
        server.kill()


@pytest.fixture
def rig(server):
    with tempfile.TemporaryDirectory(prefix="concordia-replica-", dir="/dev/shm") as folder:
        rig = Rig(server, Path(folder))
        yield rig
        rig.close()


@pytest.fixture
def relay(rig):
    """All that the rig starts goes through it, but for `restored_step`."""
    with Relay(rig.server.port) as relay:
        rig.environment |= rig.server.variables(relay.port)
        yield relay
