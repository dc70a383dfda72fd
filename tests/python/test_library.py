"""A process holds one runtime, and the preload library attaches to that one."""

import os
import shutil
from pathlib import Path

import concordia
import pytest

BUILD = Path(os.environ["TEST_BUILD"])
RUNTIME = "libconcordia.so.0"

STEPS = {
    "import": "import concordia",
    "CUDA": "import gpu; gpu.cu.cuInit(0); gpu.cu.cuCtxSetCurrent(gpu.cu.cuDevicePrimaryCtxRetain(0)[1])",
}
COMMIT = """
import numpy
with concordia.Store(identity="test") as store:
    store.region("r", gpu.CudaArray(gpu.Memory(numpy.ones(1000))), "traced")
    store.restore()
    for step in range(3):
        store.commit(step).wait()
    print(store.counter("traced_epochs") > 0)
"""
REPORT = """
print(*{line.split(maxsplit=5)[5] for line in open("/proc/self/maps") if "/libconcordia.so" in line}, end="")
"""


@pytest.fixture
def installed(tmp_path):
    """A package with a runtime of its own, as a wheel's has."""
    package = tmp_path / "site packages" / "concordia"
    shutil.copytree(Path(concordia.__file__).parent, package)
    (package / "_native/lib").mkdir(parents=True)
    shutil.copy(BUILD / RUNTIME, package / "_native/lib")
    return package


def test_the_package_prefers_its_own_runtime(installed, run_python):
    result = run_python(STEPS["import"] + REPORT, PYTHONPATH=installed.parent)
    assert result.stdout == f"{installed}/_native/lib/{RUNTIME}\n", result.stderr


def test_a_missing_runtime_is_explained(installed, run_python):
    (installed / "_native/lib" / RUNTIME).write_text("not a library")
    result = run_python(STEPS["import"], PYTHONPATH=installed.parent)
    assert "ImportError: cannot load Concordia's runtime" in result.stderr


@pytest.mark.parametrize("order", [("import", "CUDA"), ("CUDA", "import")])
def test_under_ckptctl_there_is_one_runtime(installed, run_python, path, order):
    pytest.importorskip("gpu")
    result = run_python(
        "\n".join(STEPS[step] for step in order) + COMMIT + REPORT,
        under=[
            BUILD / "tools/ckptctl/ckptctl",
            "run",
            "--store",
            path,
            "--size=8M",
            "--restarts=0",
            "--",
        ],
        PYTHONPATH=f"{installed.parent}:{Path(__file__).parent}",
    )
    assert result.stdout == f"True\n{(BUILD / RUNTIME).resolve()}\n", result.stderr
