"""These tests need vLLM itself: see tools/test-vllm.sh."""

import os
import sys
from pathlib import Path

import pytest

PLUGIN = str(Path(__file__).parent / "plugin")
sys.path.append(PLUGIN)
os.environ.update(
    PYTHONPATH=f"{os.environ['PYTHONPATH']}:{PLUGIN}",
    XDG_CACHE_HOME=f"{os.environ['TEST_BUILD']}/test-cache",
    CUDA_VISIBLE_DEVICES="",
    VLLM_NO_USAGE_STATS="1",
    DO_NOT_TRACK="1",
    HF_HUB_OFFLINE="1",
    VLLM_HOST_IP="127.0.0.1",
    no_proxy="127.0.0.1",
    GLOO_SOCKET_IFNAME="lo",
    VLLM_CPU_OMP_THREADS_BIND="nobind",
    VLLM_ENABLE_V1_MULTIPROCESSING="0",
    VLLM_CONFIGURE_LOGGING="0",
)


@pytest.fixture
def messages(capfd):
    """Returns what Concordia has said since the last call, but for having created a store."""

    def take():
        lines = capfd.readouterr().err.splitlines()
        said = [line.partition("concordia: ")[2] for line in lines]
        return [line for line in said if line and not line.startswith("created a store")]

    return take


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    from tiny import write_model

    return write_model(tmp_path_factory.mktemp("model"))
