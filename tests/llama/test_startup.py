"""The slots are back before anyone is told that the server is ready, however it is reached."""

import http.client
import json
import os
import select
import shutil
import socket
import ssl
import subprocess
import sys
import threading

import pytest
from llama_server import (
    ADAPTER,
    BROKEN,
    BUILD,
    CKPTCTL,
    LLAMA,
    PROGRAM,
    assert_cold,
    assert_resumes,
    assert_same_odds,
    prompt,
    wait_for,
)
from ports import free_port

UNPROTECTED = "llama-server is unprotected: "


def assert_survives(server, reference):
    tokens = server.wait().converse(prompt(1, 100))
    assert_resumes(server.crash(), reference, tokens)


def test_the_plain_command_is_all_that_it_takes(model, tmp_path):
    port = free_port()
    env = os.environ | {"PATH": f"{PROGRAM.parent}:{os.environ['PATH']}", "CONCORDIA_SIZE": "16M"}
    env |= {"LLAMA_ARG_PORT": str(port), "LLAMA_ARG_THREADS": "1"}
    from concordia.client import llama_completion

    def reused(log):
        command = [CKPTCTL, "run", "--", "llama-server", "-m", model]
        with subprocess.Popen(command, env=env, stderr=log, cwd=tmp_path) as run:
            try:
                completion = llama_completion(
                    f"http://127.0.0.1:{port}", prompt(1, 100), n_predict=1, patience=60
                )
                list(completion)
            finally:
                run.terminate()
        return completion.last_event["timings"]["cache_n"]

    with (tmp_path / "log").open("w") as log:
        try:
            assert [reused(log), reused(log)] == [0, 99]
        finally:
            first_line = (tmp_path / "log").read_text().splitlines()[0]
            os.remove(first_line.removeprefix("ckptctl: the store is "))


def test_a_connection_from_the_loading_is_closed_before_the_server_is_ready(start):
    server = start()

    def is_closed():
        server.kill()
        while True:
            with socket.socket() as early:
                if early.connect_ex(("127.0.0.1", server.port)) == 0:
                    server.wait()
                    return bool(select.select([early], [], [], 0)[0])

    # On a busy machine a connection can come too late.
    assert any(is_closed() for _ in range(10))


def test_the_first_request_to_be_answered_finds_its_slot(start):
    server = start("--parallel", 32, "--kv-unified", "--no-cache-idle-slots")
    tokens = server.converse(prompt(1, 100), id_slot=31)
    body = json.dumps({"prompt": tokens, "n_predict": 1, "id_slot": 31})
    reused, refusals = [], []

    def insist():
        connection = http.client.HTTPConnection("127.0.0.1", server.port)
        while server.process.poll() is None:
            try:
                connection.request("POST", "/completion", body)
                answer = connection.getresponse()
                content = json.load(answer)
            except BROKEN:
                connection.close()
                continue
            if answer.status == 200:
                return reused.append(content["timings"]["cache_n"])
            refusals.append(answer.status)

    for _ in range(5):
        server.settle()
        server.kill()
        insist()
    assert set(refusals) == {503}
    assert len(reused) == 5
    assert min(reused) >= 104


@pytest.mark.parametrize(
    ("options", "env", "key"),
    [
        (["--api-key", "first,second"], {}, "second"),
        (["--api_key", ',"a,""b""",c'], {}, 'a,"b"'),
        ([], {"LLAMA_API_KEY": "secret"}, "secret"),
        (["--api-key-file", "FILE"], {}, "two"),
    ],
    ids=["list", "quoted", "variable", "file"],
)
def test_under_an_api_key(start, reference, tmp_path, options, env, key):
    (tmp_path / "keys").write_text("\n# a remark \nthree\r\none\ntwo")
    server = start(*[tmp_path / "keys" if word == "FILE" else word for word in options], env=env)
    with pytest.raises(OSError, match="401"):
        server.complete(prompt(1, 10))
    server.headers = {"Authorization": f"Bearer {key}"}
    assert_survives(server, reference)
    assert key not in "".join(server.messages())


def test_keys_from_a_pipe_are_left_to_the_server(start, tmp_path):
    os.mkfifo(tmp_path / "keys")
    threading.Thread(target=(tmp_path / "keys").write_text, args=["key\n"], daemon=True).start()
    server = start("--api-key-file", tmp_path / "keys")
    with pytest.raises(OSError, match="401"):
        server.complete(prompt(1, 10))
    [message] = server.messages()
    assert message.startswith(UNPROTECTED + "the adapter cannot read its API key")


def test_under_a_prefix(start, reference):
    server = start("--api-prefix", "/llm/v2", wait=False)
    server.url += "/llm/v2"
    assert_survives(server, reference)


def test_under_tls(start, reference, tmp_path):
    if not shutil.which("openssl"):
        pytest.skip("there is no openssl to make a certificate with")
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*request.split(), *names], check=True, capture_output=True)
    server = start("--ssl-key-file", key, "--ssl-cert-file", certificate, wait=False)
    server.url = server.url.replace("http:", "https:")
    server.tls = ssl.create_default_context(cafile=certificate)
    assert_survives(server, reference)


def test_on_a_unix_socket(start, store):
    server = start()
    server.converse(prompt(1, 100))
    server.stop()
    path = str(store.with_name("server.sock"))
    server = start("--host", path, wait=False)

    def is_healthy():
        with socket.socket(socket.AF_UNIX) as connection:
            try:
                connection.connect(path)
                connection.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
                return connection.recv(100).startswith(b"HTTP/1.1 200")
            except OSError:
                return False

    wait_for(is_healthy, "the server")
    assert server.messages() == ["restored 119 tokens to 1 of llama-server's slots"]


def test_a_routers_models_are_each_protected(start, gguf_files, tmp_path):
    (tmp_path / "models").mkdir()
    for seed, name in enumerate("ab"):
        gguf_files.write_tiny(tmp_path / "models" / f"{name}.gguf", seed)
    env = {"LLAMA_CACHE": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    router = start("--models-dir", tmp_path / "models", "--offline", model=None, env=env)
    tokens = router.converse(prompt(1, 100), model="a")
    expected = router.examine(tokens, model="a")[1]
    router.kill()
    assert router.wait().examine(tokens, model="b")[0] == 0
    reused, odds = router.examine(tokens, model="a")
    assert reused >= 104
    assert_same_odds(odds, expected)


def test_a_routers_presets_keep_their_own_slot_folders(start, model, tmp_path):
    presets = f"[a]\nmodel = {model}\nslot-save-path = {tmp_path}\n[b]\nmodel = {model}\n"
    (tmp_path / "presets.ini").write_text(presets + "rope-scale = 2\n")
    env = {"LLAMA_CACHE": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    router = start("--models-preset", tmp_path / "presets.ini", "--offline", model=None, env=env)
    for name in "ab":
        router.converse(prompt(1, 100), model=name, id_slot=0)
    router.ask("/slots/0?action=save", {"filename": "saved", "model": "a"})
    assert (tmp_path / "saved").exists()
    wait_for(lambda: len(router.messages()) == 2, "the servers' messages")
    assert router.messages() == ["llama-server is protected, and has nothing to restore"] * 2


@pytest.mark.parametrize("word", ["-i", "LD_PRELOAD=libm.so.6"])
def test_a_launcher_that_drops_the_adapter_is_pointed_out(store, tmp_path, word):
    program = shutil.copy(shutil.which("true"), tmp_path / "llama-server")
    command = [CKPTCTL, "run", "--store", store, "--", "env", word, program]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert f"{UNPROTECTED}{word} keeps the adapter from it" in result.stderr


@pytest.mark.parametrize("script", ['exec "$@"', '"$@" & wait'])
def test_a_server_that_a_script_starts_is_pointed_out(start, store, script):
    command = [CKPTCTL, "run", "--store", store, "--", "sh", "-c", script, "sh", PROGRAM]
    server = start(command=command)
    wait_for(lambda: "inside the script" in server.output(), "the message")
    assert server.output().count("ckptctl: " + UNPROTECTED) == 1
    assert len(server.converse(prompt(1, 100))) == 120


@pytest.mark.parametrize("way", ['"$CKPTCTL" run --size 16M --', 'env "LD_PRELOAD=$ADAPTER"'])
def test_a_script_that_protects_its_server_draws_no_message(start, store, tmp_path, way):
    """Two other servers follow it in turn. Between their messages, every process was looked at."""
    others = {"tritonserver": "Triton Inference Server", "trtllm-serve": "TensorRT-LLM"}
    script = f'{way} "$@" &'
    for program in others:
        (tmp_path / program).symlink_to(BUILD / "tests/ckptctl/idler")
        os.mkfifo(tmp_path / f"{program}.go")
        script += f' read -r _ <"$0/{program}.go"; "$0/{program}" >/dev/null &'
    command = [CKPTCTL, "run", "--store", store, "--size", "16M", "--", "sh", "-c"]
    command += [script + " wait", tmp_path, PROGRAM]
    server = start(command=command, env={"CKPTCTL": str(CKPTCTL), "ADAPTER": str(ADAPTER)})
    for program, name in others.items():
        (tmp_path / f"{program}.go").write_text("\n")
        wait_for(lambda name=name: f"{name} is unprotected" in server.output(), "the message")
    assert server.messages() == ["llama-server is protected, and has nothing to restore"]
    assert UNPROTECTED not in server.output()


def test_no_client_can_write_a_file_through_the_added_option(start, reference):
    server = start()
    tokens = server.converse(prompt(1, 100), id_slot=0)
    assert server.ask("/slots/0?action=save", {"filename": "saved"})["n_written"] == 0
    assert_resumes(server, reference, tokens, most_lost=1)
    with pytest.raises(OSError, match="400"):
        server.ask("/slots/0?action=restore", {"filename": "concordia"})


@pytest.mark.parametrize(
    ("architecture", "options", "cause"),
    [
        ("mamba", [], "its model is recurrent"),
        ("llama", ["--parallel", 256, "--kv-unified"], "it has 256 slots"),
        ("llama", ["--lora", "ALORA"], "is an activated LoRA"),
        ("llama", ["--mmproj", "PROJECTOR"], "as with a multimodal projector"),
    ],
)
def test_what_cannot_be_handled_is_named_once(
    start, gguf_files, store, tmp_path, architecture, options, cause
):
    model = gguf_files.write_tiny(tmp_path / "model.gguf", 1, architecture)
    files = {
        "ALORA": gguf_files.write_lora(tmp_path / "lora.gguf", 2, invocation=[5, 6]),
        "PROJECTOR": gguf_files.write_projector(tmp_path / "projector.gguf"),
    }
    options = [files.get(word, word) for word in options]
    server = start(*options, model=model)
    assert_cold(server, start(*options, model=model, store=None), prompt(1, 100))
    [message] = server.messages()
    assert message.startswith(UNPROTECTED)
    assert cause in message
    assert not store.exists()


def test_a_release_with_other_parameters_is_left_untouched(start, reference, store, tmp_path):
    """To the adapter, a default that has moved looks like one that has changed."""
    source = """
#include <dlfcn.h>
#include "llama.h"
struct llama_context_params llama_context_default_params(void) {
    __typeof__(llama_context_default_params) *real = dlsym(RTLD_NEXT, __func__);
    struct llama_context_params params = real();
    params.defrag_thold = 0;
    return params;
}"""
    command = ["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-iquote", LLAMA / "include", "-xc", "-"]
    subprocess.run([*command, "-o", tmp_path / "other.so"], input=source, text=True, check=True)
    server = start(env={"LD_PRELOAD": f"{ADAPTER}:{tmp_path}/other.so"})
    assert_cold(server, reference, prompt(1, 100))
    [message] = server.messages()
    assert message.startswith(UNPROTECTED + "its llama.cpp lays out its parameters in another way")
    with pytest.raises(OSError, match="501"):
        server.ask("/slots/0?action=erase", {})


def test_the_variables_work_without_ckptctl(start, reference, store):
    env = {"LD_PRELOAD": str(ADAPTER), "CONCORDIA_STORE": str(store), "CONCORDIA_SIZE": "16M"}
    env["ASAN_OPTIONS"] = "verify_asan_link_order=0"
    server = start(store=None, env=env)
    tokens = server.converse(prompt(1, 100))
    server.stop()
    assert_resumes(start(store=None, env=env), reference, tokens)


def test_strictly_an_unprotected_server_exits(gguf_files, store, tmp_path):
    model = gguf_files.write_tiny(tmp_path / "model.gguf", 1, "mamba")
    result = subprocess.run(
        [CKPTCTL, "run", "--restarts=0", "--store", store, "--", PROGRAM, "-m", model]
        + ["--port", str(free_port())],
        env=os.environ | {"CONCORDIA_STRICT": "1"},
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert result.returncode == 1
    assert "token by token; exiting, since CONCORDIA_STRICT is set" in result.stderr


def test_a_server_without_a_shared_libllama_keeps_its_command_line(store, tmp_path):
    program = shutil.copy(shutil.which("echo"), tmp_path / "llama-server")
    command = [CKPTCTL, "run", "--store", store, "--", program, "-m", "model.gguf"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stdout == "-m model.gguf\n"
    assert result.stderr.count("concordia: ") == 1
    assert UNPROTECTED + "it does not use a shared libllama" in result.stderr


def test_a_model_that_cannot_be_loaded_fails_as_it_would_have(gguf_files, store, tmp_path):
    (tmp_path / "model.gguf").write_text("not a model")
    for model in tmp_path / "model.gguf", tmp_path / "missing.gguf":
        command = [PROGRAM, "-m", model, "--port", str(free_port())]
        result = subprocess.run(
            [CKPTCTL, "run", "--restarts=0", "--store", store, "--", *command],
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        assert result.returncode == 1
        assert "failed to load model" in result.stderr
        assert "concordia: " not in result.stderr


def test_a_program_that_opens_llama_cpp_for_itself_is_not_disturbed(gguf_files):
    """Calls within libllama reach the hooks, which have to find their way back."""
    script = f"""
import ctypes
ctypes.CDLL({str(LLAMA / "lib/libllama.so.0")!r}, ctypes.RTLD_LOCAL)
remove = ctypes.CDLL(None).llama_memory_seq_rm
remove.restype = ctypes.c_bool
print(remove(None, 0, 0, 0))
"""
    env = os.environ | {"LD_PRELOAD": str(ADAPTER), "ASAN_OPTIONS": "verify_asan_link_order=0"}
    result = subprocess.run(
        [sys.executable, "-c", script], env=env, capture_output=True, text=True, check=True
    )
    assert (result.stdout, result.stderr) == ("True\n", "")
