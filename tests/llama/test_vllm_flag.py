"""What ckptctl run makes of a vLLM command, whose program here only prints its arguments."""

import json
import os
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest
from llama_server import CKPTCTL

FLAG = "--kv-transfer-config"
CONFIG = {
    "kv_connector": "ConcordiaConnector",
    "kv_connector_module_path": "concordia.vllm",
    "kv_role": "kv_both",
    "kv_load_failure_policy": "recompute",
}
MODULE = "vllm.entrypoints.openai.api_server"
PRINT = """
import json, os, signal, sys
modes = os.environ["CONCORDIA_AUTO"], os.environ["CONCORDIA_TRACE"]
print(json.dumps([modes, *sys.argv[1:]]), flush=True)
signal.raise_signal(signal.SIGTERM)
"""


def make_environment(folder, has_package):
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    module = site / f"{MODULE.replace('.', '/')}.py"
    module.parent.mkdir(parents=True)
    module.write_text(PRINT)
    python = folder / "bin/python3"
    start = f"#!{python}\n"
    if " " in str(python):  # as pip writes it
        start = f"#!/bin/sh\n'''exec' \"{python}\" \"$0\" \"$@\"\n' '''\n"
    (folder / "bin/vllm").write_text(start + PRINT)
    (folder / "bin/vllm").chmod(0o755)
    if has_package:
        (site / "concordia.pth").write_text(str(Path("adapters/python").absolute()))
    return folder / "bin"


@pytest.fixture
def run(tmp_path):
    def run(command, has_package=True, name="venv", **variables):
        programs = make_environment(tmp_path / name, has_package)
        env = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "PYTORCH"))}
        env |= {"PATH": f"{programs}:{env['PATH']}", "ASAN_OPTIONS": "detect_leaks=0", **variables}
        words = [word.replace("BIN", str(programs)) for word in command]
        result = subprocess.run(
            [CKPTCTL, "run", "--store", tmp_path / "store", "--restarts=0", "--", *words],
            env=env,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=False,
        )
        modes, *arguments = json.loads(result.stdout)
        assert modes == ["0", "off"]
        return arguments, result.stderr.splitlines()

    return run


COMMANDS = pytest.mark.parametrize(
    "command",
    [
        "vllm serve model",
        "BIN/vllm serve model",
        "env A=1 nice vllm serve model",
        "env -u vllm vllm serve model",
        "python3 BIN/vllm serve model",
        f"python3 -u -m {MODULE} serve model",
        f"env A=1 BIN/python -m {MODULE} serve model",
    ],
)


@COMMANDS
@pytest.mark.parametrize("name", ["venv", "my venv"])
def test_the_connector_is_switched_on(run, command, name):
    arguments, messages = run(command.split(), name=name)
    assert arguments[:-1] == ["serve", "model", FLAG]
    assert json.loads(arguments[-1]) == CONFIG
    assert messages == []


@COMMANDS
def test_without_the_package_it_still_starts(run, command):
    arguments, [message] = run(command.split(), has_package=False)
    assert arguments == ["serve", "model"]
    assert "vLLM is unprotected: its Python cannot import concordia" in message


@pytest.mark.parametrize(
    "options",
    [
        [FLAG, '{"kv_connector":"Other"}'],
        [FLAG + '={"kv_connector":"Other"}'],
        ["--kv_transfer_config.kv_connector", "Other"],
        ["--kv-offloading-size", "4"],
        ["--config", "other.yaml"],
        ["--config=other.yaml"],
    ],
    ids=" ".join,
)
def test_the_users_own_connector_stands(run, tmp_path, options):
    (tmp_path / "other.yaml").write_text("port: 1\r\nkv-transfer-config:\r\n  kv_connector: Other")
    arguments, [message] = run(["vllm", "serve", *options])
    assert arguments == ["serve", *options]
    assert "vLLM is unprotected: it has been given a KV connector of its own" in message


def test_our_connector_by_hand_draws_no_message(run):
    options = ["serve", FLAG, json.dumps(CONFIG)]
    assert run(["vllm", *options]) == (options, [])


def test_a_config_file_with_no_connector_gets_ours(run, tmp_path):
    (tmp_path / "plain.yaml").write_text("port: 1\n# kv-transfer-config: none\n")
    assert FLAG in run(["vllm", "serve", "--config", "plain.yaml"])[0]


@pytest.mark.parametrize("options", [[], ["--enable-sleep-mode"]])
def test_expandable_segments_rule_a_connector_out(run, options):
    arguments, messages = run(
        ["vllm", "serve", *options], PYTORCH_CUDA_ALLOC_CONF="expandable_segments:True"
    )
    assert (FLAG in arguments) == bool(options)
    assert ["expandable_segments" in message for message in messages] == ([] if options else [True])


def test_a_launcher_that_installs_its_command_is_run_only_once(run, tmp_path):
    (tmp_path / "uvx").write_text('#!/bin/sh\necho "$1" >>asked\nexec "$@"\n')
    (tmp_path / "uvx").chmod(0o755)
    arguments, [message] = run(["./uvx", "vllm", "serve"])
    assert (tmp_path / "asked").read_text() == "vllm\n"
    assert arguments == ["serve"]
    assert json.loads(message.split("'")[1]) == CONFIG


@pytest.mark.parametrize(("option", "lives", "status"), [("model", 3, 1), ("--help=all", 1, 0)])
def test_an_exit_with_0_is_a_failure_unless_it_was_asked_for(tmp_path, option, lives, status):
    (tmp_path / "vllm").write_text("#!/bin/sh\necho ran\n")
    (tmp_path / "vllm").chmod(0o755)
    command = [CKPTCTL, "run", "--store=store", "--restarts=2", "--", "./vllm", "serve", option]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (result.stdout, result.returncode) == ("ran\n" * lives, status)
