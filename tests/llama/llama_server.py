"""Runs the real llama-server, by itself or under ckptctl run."""

import http.client
import json
import os
import random
import re
import signal
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path

from ports import free_port

BUILD = Path(os.environ["TEST_BUILD"])
CKPTCTL = BUILD / "tools/ckptctl/ckptctl"
ADAPTER = BUILD / "adapters/llama/libconcordia-llama.so"
LLAMA = Path("build/llama").absolute()
PROGRAM = LLAMA / "bin/llama-server"
REAL_MODEL = LLAMA / "SmolLM2-135M-Instruct.gguf"
GREEDY = {"temperature": 0, "ignore_eos": True, "return_tokens": True}
MOST_LOST = 16
# How tokens are batched cannot then tip a close choice. It is also this build's fastest.
FLOAT32_CACHE = ["--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off"]
BROKEN = OSError, http.client.HTTPException


def prompt(seed, length):
    return random.Random(seed).choices(range(3, 97), k=length)


def ckptctl(*words):
    return subprocess.run([CKPTCTL, *map(str, words)], capture_output=True, check=True).stdout


def wait_for(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.005)
    return result


class Server:
    """With a store it is protected, and restarted after each kill."""

    def __init__(
        self, *options, store=None, size="16M", env=(), threads=1, program=PROGRAM, command=None
    ):
        self.store, self.port = store, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.headers, self.tls = {}, None
        self.log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        supervisor = [CKPTCTL, "run", "--store", store, "--size", size, "--restarts=999", "--"]
        place = ["--host", "127.0.0.1", "--port", self.port, "--threads", threads]
        command = command or [*(supervisor if store else []), program]
        self.process = subprocess.Popen(
            map(str, [*command, *place, *options]),
            stdin=subprocess.DEVNULL,
            stdout=self.log,
            stderr=self.log,
            env=os.environ | {"OMP_NUM_THREADS": str(threads)} | dict(env),
        )

    def output(self):
        return Path(self.log.name).read_text(errors="replace")

    def messages(self):
        """Ours may follow half a line of the server's."""
        return [
            line.split("concordia: ", 1)[1]
            for line in self.output().splitlines()
            if "concordia: " in line
        ]

    def open(self, path, body=None):
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, self.headers)
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=self.tls)
        return urllib.request.build_opener(*handlers).open(request, timeout=600)

    def ask(self, path, body=None):
        with self.open(path, body) as answer:
            return json.load(answer)

    def is_healthy(self):
        assert self.process.poll() is None, self.output()
        assert not re.search("exited with|of signal (6|11) ", self.output()), self.output()
        try:
            return self.ask("/health") == {"status": "ok"}
        except OSError:
            return False

    def wait(self):
        wait_for(self.is_healthy, "the server")
        return self

    def complete(self, tokens, count=1, **fields):
        body = {**GREEDY, "prompt": tokens, "n_predict": count, **fields}
        return self.ask("/completion", body)

    def converse(self, tokens, count=20, **fields):
        return tokens + self.complete(tokens, count, **fields)["tokens"]

    def examine(self, tokens, **fields):
        """Returns how many tokens were reused, and the log-probability of each next one."""
        answer = self.complete(tokens, n_probs=97, **fields)
        odds = answer["completion_probabilities"][0]["top_logprobs"]
        return answer["timings"]["cache_n"], {each["id"]: each["logprob"] for each in odds}

    def stream(self, tokens, count, **fields):
        body = {**GREEDY, "prompt": tokens, "n_predict": count, "stream": True, **fields}
        with self.open("/completion", body) as answer:
            for line in answer:
                if line.startswith(b"data: ") and line.endswith(b"\n"):
                    yield from json.loads(line[6:])["tokens"]

    def pid(self):
        parent = self.process.pid
        children = Path(f"/proc/{parent}/task/{parent}/children").read_text().split()
        return int(children[0]) if children else None

    def kill(self):
        pid = wait_for(self.pid, "the server to start")
        os.kill(pid, signal.SIGKILL)
        wait_for(lambda: self.pid() != pid, "the server to die")

    def counters(self):
        return json.loads(ckptctl("status", "--json", self.store))["counters"]

    def settle(self):
        def nothing_in_flight():
            counters = self.counters()
            return counters["commits"] == counters["sealed"] + counters["voided"]

        wait_for(nothing_in_flight, "the last commit")

    def crash(self):
        """Kills an idle server, and waits for the next."""
        self.settle()
        self.kill()
        return self.wait()

    def stop(self):
        self.process.terminate()
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()
            self.remove_openmp_files()

    def remove_openmp_files(self):
        """LLVM's OpenMP leaves one behind for each server that is killed."""
        for path in Path("/dev/shm").glob(f"__KMP_REGISTERED_LIB_*_{os.getuid()}"):
            if not Path("/proc", path.name.split("_")[-2]).exists():
                path.unlink(missing_ok=True)


def distance(odds, other):
    return max(abs(odds[token] - other[token]) for token in odds.keys() & other.keys())


def assert_same_odds(odds, expected, tolerance=0.05):
    """Batches of different sizes round differently. One wrong token moves them further."""
    assert distance(odds, expected) < tolerance


def assert_resumes(server, reference, tokens, most_lost=MOST_LOST, **fields):
    reused, odds = server.examine(tokens, **fields)
    assert reused >= len(tokens) - most_lost
    assert_same_odds(odds, reference.examine(tokens, cache_prompt=False, **fields)[1])


def assert_cold(server, reference, tokens, **fields):
    reused, odds = server.examine(tokens, **fields)
    assert reused == 0
    assert_same_odds(odds, reference.examine(tokens, cache_prompt=False, **fields)[1], 1e-4)


def long_prompt(server, length=2000):
    """Made-up records, then their start again, so that what follows depends on all of it."""
    chance = random.Random(1)
    things = ["apples", "boats", "candles", "drums", "flags", "gloves", "kettles", "lamps", "maps"]
    towns = ["Oslo", "Lima", "Cairo", "Paris", "Tokyo", "Rome", "Delhi", "Quito", "Hanoi", "Accra"]
    lines = [
        f"{chance.choice(towns)} sent {chance.randrange(1000)} {chance.choice(things)} "
        f"to {chance.choice(towns)}.\n"
        for _ in range(length // 8)
    ]
    tokens = server.ask("/tokenize", {"content": "".join(lines)})["tokens"]
    return tokens[: length - 50] + tokens[:50]
