import shutil
import tempfile
from pathlib import Path

import pytest
from llama_server import PROGRAM, Server


@pytest.fixture(scope="session")
def gguf_files():
    if not PROGRAM.exists():
        pytest.skip("build/llama lacks llama.cpp, which `make test` installs with micromamba")
    pytest.importorskip("gguf")
    import gguf_files

    return gguf_files


@pytest.fixture(scope="session")
def model(gguf_files, tmp_path_factory):
    return gguf_files.write_tiny(tmp_path_factory.mktemp("model") / "tiny.gguf", seed=1)


@pytest.fixture(scope="session")
def reference(model):
    """A server that knows nothing of Concordia."""
    server = Server("--model", model)
    try:
        yield server.wait()
    finally:
        server.stop()


@pytest.fixture
def store():
    folder = Path(tempfile.mkdtemp(prefix="concordia-test-", dir="/dev/shm"))
    yield folder / "store"
    shutil.rmtree(folder)


@pytest.fixture
def start(model, store):
    """Starts a protected server, or with store=None a plain one."""
    servers = []

    def start(*options, model=model, store=store, wait=True, **settings):
        servers.append(
            Server(*(["--model", model] if model else []), *options, store=store, **settings)
        )
        return servers[-1].wait() if wait else servers[-1]

    yield start
    for server in servers:
        server.stop()
        print(server.output()[-3000:])
