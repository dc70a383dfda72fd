"""Measures what resumable() costs and saves on the CPU. docs/transformers.md has the method.

Usage: benchmark.py MODEL_FOLDER [--dtype float32] [--threads 1] [--rounds 2] [--folder /dev/shm]
It exits with 1 if a goal is missed.
"""

import argparse
import statistics
import sys
import tempfile
import threading
from pathlib import Path
from time import perf_counter

import peft
import torch
from concordia.transformers import Training, _generate, _session, resumable
from transformers import AutoModelForCausalLM

PROMPT_TOKENS, NEW_TOKENS, LONG_CONTEXT = 128, 128, 2000
MOST_SLOWDOWN, MOST_EXCESS_BYTES = 0.02, 0.10


class Clock:
    """A streamer that times each step, and calls `pause` between them with the clock stopped."""

    def __init__(self, pause=lambda: None):
        self.pause, self.steps, self.puts, self.since = pause, [], 0, perf_counter()

    def put(self, _):
        self.puts += 1
        if self.puts > 1:
            self.steps.append(perf_counter() - self.since)
            self.pause()
            self.since = perf_counter()

    def end(self):
        pass


def arguments(model, length, new, **settings):
    prompt = torch.randint(100, model.config.vocab_size, (1, length), generator=torch.Generator())
    inputs = {"input_ids": prompt, "attention_mask": torch.ones_like(prompt)}
    return inputs | {"min_new_tokens": new, "max_new_tokens": new} | settings


def in_turns(generates, request):
    """Runs two generations a token at a time each, so that a busy machine slows both alike."""
    turns = [threading.Semaphore(1), threading.Semaphore(0)]
    clocks = [None, None]

    def run(me):
        def pass_the_turn():
            turns[1 - me].release()
            turns[me].acquire()

        turns[me].acquire()
        clocks[me] = Clock(pass_the_turn)
        try:
            generates[me](**request, streamer=clocks[me])
        finally:
            turns[1 - me].release(NEW_TOKENS + 1)

    threads = [threading.Thread(target=run, args=[me]) for me in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return [clock.steps for clock in clocks]


def time_inside_adapter():
    """Returns a list that gets each step's time, less that of the criteria and the streamer."""
    spent, end_step = [], _generate._StandIn._end_step

    def timed(self, tokens, criteria):
        streamer, self._streamer = self._streamer, None
        done = criteria()
        start = perf_counter()
        end_step(self, tokens, lambda: done)
        spent.append(perf_counter() - start)
        self._streamer = streamer
        streamer.put(tokens[:, -1])
        return done

    _generate._StandIn._end_step = timed
    return spent


def decoding(model, store, rounds, inside, **settings):
    request = arguments(model, PROMPT_TOKENS, NEW_TOKENS, **settings)
    plain, logged, within = [], [], []
    for index in range(rounds):
        order = 1 if index % 2 else -1
        generates = [model.generate, resumable(model, "decoding", store=store)]
        inside.clear()
        theirs, ours = in_turns(generates[::order], request)[::order]
        assert len(theirs) == len(ours) == NEW_TOKENS
        plain, logged, within = plain + theirs[1:], logged + ours[1:], within + inside[1:]
    paired = statistics.median(a / b for a, b in zip(logged, plain, strict=True)) - 1
    share = sum(within) / (sum(logged) - sum(within))
    print(
        f"  {statistics.median(plain) * 1e3:.1f} ms a token without Concordia; with it "
        f"{paired:+.2%} (median of pairs), {sum(logged) / sum(plain) - 1:+.2%} (totals)\n"
        f"  inside the adapter: {share:.2%} (totals); {statistics.median(within) * 1e6:.0f} us a token"
    )
    return max(paired, share) < MOST_SLOWDOWN


def room(model, store, **settings):
    written = []

    def count():
        written.append(_session.session_at(store, None).store.counter("written_bytes"))

    request = arguments(model, PROMPT_TOKENS, 34, **settings)
    resumable(model, "room", store=store)(**request, streamer=Clock(count))
    each = (written[32] - written[0]) / 32
    config = model.config
    kv = 2 * config.num_hidden_layers * config.num_key_value_heads * config.head_dim
    kv *= model.dtype.itemsize
    host = 4 + (torch.get_rng_state().numel() if settings["do_sample"] else 0)
    excess = each / (kv + host) - 1
    print(f"  {each:.0f} bytes a token, for {kv} of KV and {host} of host state: {excess:+.2%}")
    return abs(excess) <= MOST_EXCESS_BYTES


def each_call(model, store):
    request, seconds = arguments(model, 1, 1), []
    for generate in [resumable(model, "call", store=store), model.generate] * 10:
        start = perf_counter()
        generate(**request)
        seconds.append(perf_counter() - start)
    ours, theirs = statistics.median(seconds[2::2]), statistics.median(seconds[3::2])
    print(
        f"The first call, which opens the store and reads the weights: +{seconds[0] - theirs:.2f} s"
    )
    print(f"Each later call: {(ours - theirs) * 1e3:+.0f} ms")


def restart(model, store):
    def interrupt():
        raise InterruptedError

    request = arguments(model, LONG_CONTEXT, 2)
    generate, plain, resumed = resumable(model, "restart", store=store), Clock(), Clock()
    try:
        generate(**request, streamer=Clock(interrupt))
    except InterruptedError:
        for each, clock in (model.generate, plain), (generate, resumed):
            clock.since = perf_counter()
            each(**request, streamer=clock)
    assert len(resumed.steps) == 1
    print(
        f"The next token after {LONG_CONTEXT}: {resumed.steps[0]:.2f} s by resuming, "
        f"{plain.steps[0]:.2f} s by recomputing ({plain.steps[0] / resumed.steps[0]:.0f} times)"
    )


def training(model, store):
    tuned = peft.get_peft_model(model, peft.LoraConfig(r=8)).train()
    optimizer = torch.optim.AdamW(tuned.parameters())
    run, steps, commits = Training(tuned, "training", optimizer, store=store), [], []
    tokens = arguments(model, PROMPT_TOKENS, 0)["input_ids"]
    for _ in range(9):
        start = perf_counter()
        tuned(input_ids=tokens, labels=tokens).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        steps.append(perf_counter() - start)
        assert run.commit()
        commits.append(perf_counter() - start - steps[-1])
    step, commit = (statistics.median(each) * 1e3 for each in (steps, commits))
    print(f"Training a LoRA adapter: {commit:.0f} ms a commit, beside {step:.0f} ms a step")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path)
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--folder", default="/dev/shm", help="where to put the store")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    model = AutoModelForCausalLM.from_pretrained(options.model, dtype=options.dtype)
    model.generate(**arguments(model, 8, 4))

    met = []
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        store = Path(folder, "store")
        each_call(model, store)
        restart(model, store)
        inside = time_inside_adapter()
        for cache in "dynamic", "static":
            for do_sample in False, True:
                print(f"A {cache} cache, {'sampled' if do_sample else 'greedy'}:")
                settings = {"cache_implementation": cache, "do_sample": do_sample}
                met.append(decoding(model, store, options.rounds, inside, **settings))
                met.append(room(model, store, **settings))
        training(model, store)
    print("Every goal is met." if all(met) else "A goal is MISSED.")
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
