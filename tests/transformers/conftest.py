import os
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("lives")


class StackModule(pytest.Module):
    def collect(self):
        for library in "torch", "transformers", "peft":
            pytest.importorskip(library, reason=f"{library} is not installed")
        return super().collect()


def pytest_pycollect_makemodule(module_path, parent):
    return StackModule.from_parent(parent, path=module_path)


@pytest.fixture(autouse=True)
def store(monkeypatch):
    """The path of the store, which only the test's children open as writers."""
    with tempfile.TemporaryDirectory(dir="/dev/shm", prefix="concordia-test-") as folder:
        path = Path(folder, "store")
        monkeypatch.setenv("CONCORDIA_STORE", str(path))
        monkeypatch.setenv("CONCORDIA_SIZE", "2M")
        yield path


@pytest.fixture(scope="session")
def ckptctl():
    return Path(os.environ["TEST_BUILD"], "tools/ckptctl/ckptctl")
