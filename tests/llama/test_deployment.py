"""The files in examples/deploy are valid, and their commands resume a server."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from llama_server import CKPTCTL, PROGRAM, assert_resumes, prompt

UNIT = Path("examples/deploy/llama-server.service")
MANIFEST = Path("examples/deploy/llama-server.yaml")


def replace(text, replacements):
    for old, new in replacements.items():
        assert old in text
        text = text.replace(old, str(new))
    return text


@pytest.fixture
def run_example(start, reference):
    def run_example(command, env):
        """The test's own address and threads go last, and so win."""
        server = start(model=None, command=command.split(), env=env)
        server.headers = {"Authorization": "Bearer key"}
        tokens = server.converse(prompt(1, 100))
        server.stop()
        server = start(model=None, command=command.split(), env=env)
        server.headers = {"Authorization": "Bearer key"}
        assert_resumes(server, reference, tokens)

    return run_example


def test_systemd_finds_no_fault_in_the_unit(tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("there is no systemd-analyze")
    unit = tmp_path / UNIT.name
    unit.write_text(replace(UNIT.read_text(), {"/usr/local/bin/ckptctl": CKPTCTL}))
    command = ["systemd-analyze", "verify", unit]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert UNIT.name not in result.stderr


def test_the_units_command_resumes(run_example, model, store):
    for folder in "run/llama-server", "credentials":
        (store.parent / folder).mkdir(parents=True)
    (store.parent / "credentials/keys").write_text("key\n")
    places = {
        "\\\n": "",
        "/usr/local/bin/ckptctl": CKPTCTL,
        "/usr/local/bin/llama-server": PROGRAM,
        "/srv/models/model.gguf": model,
        "%t": store.parent / "run",
        "%d": store.parent / "credentials",
        "--size 1G": "--size 16M",
    }
    run_example(
        re.search("^ExecStart=(.*)", replace(UNIT.read_text(), places), re.MULTILINE)[1], {}
    )


@pytest.fixture
def resources():
    return list(pytest.importorskip("yaml").safe_load_all(MANIFEST.read_text()))


def test_the_manifest_fits_the_schema_of_kubernetes(resources):
    kubernetes = pytest.importorskip("kubernetes_validate")
    assert [resource["kind"] for resource in resources] == ["Deployment", "Service"]
    for resource in resources:
        kubernetes.validate(resource, "1.35", strict=True)


def test_the_containers_command_resumes(run_example, resources, model, store):
    [container] = resources[0]["spec"]["template"]["spec"]["containers"]
    places = {
        "ckptctl run": f"{CKPTCTL} run",
        "-- llama-server": f"-- {PROGRAM}",
        "/state/store": store,
        "/models/model.gguf": model,
        "--size 4G": "--size 16M",
        "0.0.0.0": "127.0.0.1",
    }
    command = replace(" ".join(container["command"] + container["args"]), places)
    run_example(command, {"LLAMA_API_KEY": "key"})
