"""What pip installs works away from the checkout. `make test-wheel` runs this."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

CHECKOUT = Path.cwd()
HEAVY_PACKAGES = Path(sysconfig.get_path("purelib"))
GENERATE = Path(__file__).with_name("generate.py")

GLIBC = r"ld-linux.*|lib(c|m|dl|rt|pthread)\.so\.\d"
ALSO_NEEDED = {
    "libconcordia-llama.so": {"libconcordia.so.0"},
    "libnccl.so.2": {"libcuda.so.1"},
    "concordia-bench-device": {"libconcordia.so.0", "libcuda.so.1"},
    "concordia-llm": {"libconcordia.so.0", "libcuda.so.1"},
}


def run(*command, folder, **variables):
    unwanted = ("PYTHONPATH", "LD_LIBRARY_PATH", "CUDA_HOME", "CUDA_PATH", "CONCORDIA_NVRTC")
    environment = {name: value for name, value in os.environ.items() if name not in unwanted}
    result = subprocess.run(
        command,
        cwd=folder,
        env=environment | variables,
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def pip(*arguments, folder):
    return run(sys.executable, "-m", "pip", *arguments, folder=folder)


class Environment:
    """A new virtual environment, which borrows PyTorch and Transformers from the tests' own."""

    def __init__(self, folder, *requirement):
        self.folder = folder
        root = folder / "a venv"
        self.python, self.ckptctl = root / "bin/python", root / "bin/ckptctl"
        run(sys.executable, "-m", "venv", "--without-pip", root, folder=folder)
        pip("--python", self.python, "install", *requirement, folder=folder)
        [self.packages] = root.glob("lib/python*/site-packages")
        (self.packages / "borrowed.pth").write_text(f"{HEAVY_PACKAGES}\n")

    def run(self, *command, **variables):
        return run(*command, folder=self.folder, **variables)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    pip("wheel", CHECKOUT, folder=folder)
    [wheel] = folder.glob("concordia_runtime-*.whl")
    return wheel


@pytest.fixture(scope="module")
def from_wheel(wheel, tmp_path_factory):
    return Environment(tmp_path_factory.mktemp("from wheel"), "--no-index", wheel)


@pytest.fixture(scope="module")
def from_git(tmp_path_factory):
    if not (CHECKOUT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return Environment(tmp_path_factory.mktemp("from git"), f"git+{CHECKOUT.as_uri()}")


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    return run(sys.executable, GENERATE, "plain", folder=tmp_path_factory.mktemp("plain"))


@pytest.mark.parametrize("source", ["from_wheel", "from_git"])
def test_a_generation_resumes_under_ckptctl(request, source, undisturbed, path):
    venv = request.getfixturevalue(source)
    script = shutil.copy(GENERATE, venv.folder)
    supervise = [venv.ckptctl, "run", "--store", path, "--size=8M", "--restarts=1", "--"]
    resumed = venv.run(*supervise, venv.python, script, "resumable", "was killed")
    assert undisturbed.endswith("\n16 passes\n")
    assert resumed == undisturbed.replace("16 passes", "11 passes")


def test_the_wheel_holds_the_whole_package_once(wheel):
    names = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    root = CHECKOUT / "adapters/python"
    sources = {str(each.relative_to(root)) for each in root.glob("concordia/**/*.py")}
    assert {name.removeprefix("concordia/") for name in names ^ sources} == {
        "py.typed",
        "_native/bin/ckptctl",
        "_native/lib/libconcordia.so.0",
        "_native/lib/libconcordia-preload.so",
        "_native/lib/concordia/concordia-bench-device",
        "_native/lib/concordia/concordia-bench-store",
        "_native/lib/concordia/concordia-llm",
        "_native/lib/concordia/libconcordia-llama.so",
        "_native/lib/concordia/softgpu/libcuda.so.1",
        "_native/lib/concordia/softgpu/nccl/libnccl.so.2",
    }


def test_the_wheel_has_the_notices_of_what_is_linked_in(wheel):
    archive = zipfile.ZipFile(wheel)
    [notice] = (name for name in archive.namelist() if name.endswith("/licenses/NOTICE"))
    assert archive.read(notice) == (CHECKOUT / "NOTICE").read_bytes()


def test_nothing_of_the_build_machine_is_needed(from_wheel):
    for file in filter(Path.is_file, (from_wheel.packages / "concordia/_native").rglob("*")):
        dynamic = from_wheel.run("readelf", "--dynamic", file)
        for library in re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic):
            assert re.fullmatch(GLIBC, library) or library in ALSO_NEEDED.get(file.name, ()), file
        for folders in re.findall(r"\(R(?:UN)?PATH\).*\[(.*)\]", dynamic):
            assert all(folder.startswith("$ORIGIN/") for folder in folders.split(":")), file
        assert b"pip-build-env" not in file.read_bytes(), file


def test_ckptctl_passes_on_nothing_of_pythons(from_wheel, path):
    show = ["--store", path, "--", "sh", "-c", "grep SigIgn /proc/self/status; echo $LC_CTYPE"]
    native = from_wheel.packages / "concordia/_native/bin/ckptctl"
    launched, direct = (
        from_wheel.run("env", "--ignore-environment", ckptctl, "run", *show)
        for ckptctl in (from_wheel.ckptctl, native)
    )
    assert launched == direct


def test_moved_elsewhere_it_passes_a_drill_with_pips_nvrtc(from_wheel):
    elsewhere = from_wheel.folder / "elsewhere"
    shutil.copytree(from_wheel.packages / "concordia", elsewhere / "concordia")
    (elsewhere / "nvidia").symlink_to(HEAVY_PACKAGES / "nvidia")
    ckptctl = elsewhere / "concordia/_native/bin/ckptctl"
    checks = json.loads(from_wheel.run(ckptctl, "doctor", "--softgpu", "--json"))["checks"]
    assert "nvidia/cu13/lib" in checks["nvrtc"]["detail"]
    assert "PASS" in from_wheel.run(ckptctl, "drill", "--softgpu", "--kills=3")


def test_llama_server_gets_its_adapter_and_the_wheels_runtime(from_wheel, path):
    server = from_wheel.folder / "llama-server"
    server.write_text("#!/bin/sh\ngrep -o '/.*libconcordia.*' /proc/self/maps | sort -u\n")
    server.chmod(0o755)
    loaded = from_wheel.run(from_wheel.ckptctl, "run", "--store", path, "--", server)
    library = from_wheel.packages / "concordia/_native/lib"
    assert {library / "concordia/libconcordia-llama.so", library / "libconcordia.so.0"} <= set(
        map(Path, loaded.splitlines())
    )
