"""`ckptctl run -- vllm serve`, killed in mid-stream under the resuming client."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
from concordia.client import vllm_completion
from stored import CKPTCTL, await_seals, ckptctl, counters
from tiny import BLOCK, prompt

VLLM = str(Path(sys.executable).with_name("vllm"))
ON_A_CPU = [
    *("--enforce-eager", "--dtype", "float32", "--block-size", str(BLOCK)),
    *("--kv-cache-memory-bytes", "256M", "--max-model-len", "4096"),
    *("--kernel-config", '{"enable_jit_warmup": false}'),
]


@contextlib.contextmanager
def serve(model, *flags):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [CKPTCTL, "run", "--restarts", "1", "--size", "256M", "--", VLLM, "serve", model]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    environment = os.environ | {"VLLM_ENABLE_V1_MULTIPROCESSING": "1"}
    with subprocess.Popen([*command, *ON_A_CPU, *flags], env=environment) as server:
        try:
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def metric(url, name):
    with urllib.request.urlopen(f"{url}/metrics") as response:
        text = response.read().decode()
    line = re.search(rf"^vllm:external_prefix_cache_{name}_total\S* (\S+)$", text, re.MULTILINE)
    return int(float(line[1]))


def drill(url, model, stores, tokens, before, after):
    """Kills the last rank's worker, which takes the server with it."""

    def complete(**extras):
        return vllm_completion(
            url,
            tokens,
            model=str(model),
            max_tokens=before + after,
            temperature=0,
            patience=300,
            timeout=600,
            ignore_eos=True,
            **extras,
        )

    right = list(complete(cache_salt="undisturbed"))
    writer = json.loads(ckptctl("status", "--json", max(stores.iterdir())))["writer"]
    completion = complete()
    received = [next(completion) for _ in range(before)]
    os.kill(writer["pid"], signal.SIGKILL)
    received += completion
    assert completion.resumes == 1
    assert received == right

    resubmitted, reused = (metric(url, name) for name in ("queries", "hits"))
    assert resubmitted >= len(tokens) + before
    assert resubmitted - reused <= 2 * BLOCK  # one that is not full, and one that was in flight
    await_seals(stores)
    return f"{reused} of {resubmitted} tokens reused"


def test_real_weights(stores, messages, capfd):
    if not (model := os.environ.get("TEST_MODEL")):
        pytest.skip("TEST_MODEL names no folder of published weights")
    from transformers import AutoTokenizer

    text = " ".join(f"Shelf {n} of the library holds {n * n % 97} books." for n in range(170))
    tokens = AutoTokenizer.from_pretrained(model).encode(text)[:2000]
    assert len(tokens) == 2000
    with serve(model) as url:
        outcome = drill(url, model, stores, tokens, before=200, after=60)
        after = counters(*stores.iterdir())
    assert messages() == []
    with capfd.disabled():
        megabytes, seconds = after["restored_bytes"] / 1e6, after["restore_ns"] / 1e9
        print(f"\n{outcome}; {megabytes:.0f} MB read in {seconds:.3f} s")


@pytest.mark.parametrize("split", ["tensor", "pipeline"])
def test_two_ranks(model, stores, messages, split):
    with serve(model, "--skip-tokenizer-init", f"--{split}-parallel-size", "2") as url:
        drill(url, model, stores, prompt(200), before=60, after=100)
        assert [counters(store)["restores"] >= 7 for store in stores.iterdir()] == [True, True]
    assert messages() == []
