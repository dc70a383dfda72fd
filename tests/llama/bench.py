"""Measures the adapter with SmolLM2. Further arguments go to llama-server. See bench.sh."""

import contextlib
import os
import signal
import statistics
import struct
import sys
import tempfile
import time
from pathlib import Path

from llama_server import ADAPTER, BUILD, FLOAT32_CACHE, REAL_MODEL, Server, long_prompt

THREADS = int(os.environ.get("BENCH_THREADS", "1"))
ROUNDS, ROUND_TOKENS = 20, 24
KV_BYTES = 30 * 2 * 3 * 64 * 4  # layers, K and V, heads, a head's elements, 32 bits


def timed(function):
    start = time.monotonic()
    result = function()
    return time.monotonic() - start, result


def background_ns(server):
    threads = Path(f"/proc/{server.pid()}/task").iterdir()
    ours = [thread for thread in threads if "concordia" in (thread / "comm").read_text()]
    assert ours
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in ours)


def show(label, figure, met=None, goal=""):
    verdict = "" if met is None else f"  (goal: {goal}; {'met' if met else 'MISSED'})"
    print(f"{label:44}{figure}{verdict}", flush=True)
    return met


def first_token(server, plain):
    tokens = long_prompt(plain)
    for token in server.stream(list(tokens), 1000):
        tokens.append(token)
        if len(tokens) == 2205:
            server.kill()
            break
    server.wait()
    restoring = server.counters()
    resumed, answer = timed(lambda: server.complete(tokens))
    recomputed, expected = timed(lambda: plain.complete(tokens))
    assert answer["tokens"] == expected["tokens"]
    assert expected["timings"]["cache_n"] == 0
    show("tokens reused", f"{answer['timings']['cache_n']} of {len(tokens)}")
    show("reading them from the store, at start-up", f"{restoring['restore_ns'] / 1e6:.0f} ms")
    figure = f"{resumed:.3f} s against {recomputed:.1f} s, {recomputed / resumed:.0f} times sooner"
    return tokens, show("first token", figure, recomputed >= 10 * resumed, "10")


def decoding(server, plain, tokens, stopwatches):
    def totals():
        server.settle()
        outer, inner = struct.unpack("qq", stopwatches.read_bytes())
        return outer - inner, inner, background_ns(server), server.counters()["written_bytes"]

    before, ratios = totals(), []
    for turn in range(ROUNDS):
        order = (server, plain) if turn % 2 else (plain, server)
        answers = {each: each.complete(tokens, ROUND_TOKENS) for each in order}
        ratios.append(
            answers[server]["timings"]["predicted_ms"] / answers[plain]["timings"]["predicted_ms"]
        )
        tokens = tokens + answers[server]["tokens"]
    inside, decode, background, written = (a - b for a, b in zip(totals(), before, strict=True))

    count = ROUNDS * ROUND_TOKENS
    low, median, high = (100 * (ratio - 1) for ratio in statistics.quantiles(ratios))
    show("decoding", f"{decode / count / 1e6:.1f} ms a token, on {THREADS} thread(s)")
    show("slower than a plain server, by the clock", f"{median:.1f}% ({low:.1f} to {high:.1f})")
    show("time inside the adapter", f"{inside / count / 1e3:.0f} us a token")
    show("CPU time of the runtime's threads", f"{background / count / 1e3:.0f} us a token")
    cost, excess = (inside + background) / decode, written / count / (KV_BYTES + 4) - 1
    figure = f"{written / count:.0f}, {excess:.1%} over its KV and id"
    return [
        show("those two, over decoding", f"{cost:.2%}", cost < 0.02, "2%"),
        show("bytes written a token", figure, abs(excess) < 0.1, "10%"),
    ]


def main():
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm")))
        stopwatches = folder / "stopwatches"
        stopwatches.write_bytes(bytes(16))
        outer, inner = (BUILD / f"tests/llama/libstopwatch-{i}.so" for i in range(2))
        env = {"LD_PRELOAD": f"{outer}:{ADAPTER}:{inner}", "STOPWATCH_FILE": str(stopwatches)}

        def start(**settings):
            server = Server(
                "--model", REAL_MODEL, *FLOAT32_CACHE, *sys.argv[1:], threads=THREADS, **settings
            )
            stack.callback(server.stop)
            return server.wait()

        server, plain = start(store=folder / "store", size="256M", env=env), start()
        tokens, met = first_token(server, plain)
        return 0 if all([met, *decoding(server, plain, tokens, stopwatches)]) else 1


if __name__ == "__main__":
    sys.exit(main())
