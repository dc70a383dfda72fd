"""Runs a program's lives, each in a child of this process, which has imported PyTorch already."""

import atexit
import gc
import hashlib
import json
import logging
import os
import signal
import sys
import tempfile
import traceback

import torch
from concordia import Store
from concordia.transformers import resumable

_notes = None


def note(kind, value):
    """Tells the parent at once, since a kill may come next."""
    os.write(_notes.fileno(), f"{json.dumps([kind, value])}\n".encode())


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def digest(*tensors):
    flat = (each.detach().flatten().contiguous().view(torch.uint8).numpy() for each in tensors)
    return hashlib.sha256(b"".join(each.tobytes() for each in flat)).hexdigest()[:16]


class Life:
    """Runs `program` to its end, which is clean unless it is killed or raises."""

    def __init__(self, program, *, may_raise=False, meanwhile=None, **environment):
        with tempfile.TemporaryFile("a+") as notes, tempfile.TemporaryFile("a+") as errors:
            if (pid := os.fork()) == 0:
                os.environ.update(environment)
                self._live(program, notes, errors)
            if meanwhile:
                meanwhile(pid)
            self.status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            notes.seek(0)
            errors.seek(0)
            self._notes = [json.loads(line) for line in notes]
            self.errors = errors.read()
        assert may_raise or self.status in (0, -signal.SIGKILL), self.errors
        self.was_killed = self.status == -signal.SIGKILL
        said = [each for each in self.errors.splitlines() if each.startswith("concordia")]
        self.resumptions = [each for each in said if each.startswith("concordia: resuming ")]
        self.messages = [each for each in said if each not in self.resumptions]

    @staticmethod
    def _live(program, notes, errors):
        global _notes
        _notes, status = notes, 0
        try:
            os.dup2(errors.fileno(), 2)
            sys.stderr = sys.__stderr__
            logging.root.handlers.clear()
            atexit._clear()  # the parent's
            gc.freeze()  # a collection would copy every page of the parent's heap
            for name in "last_value", "last_exc":  # pytest keeps an earlier failure there
                vars(sys).pop(name, None)
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(600)
            try:
                program()
            except SystemExit:
                status = 1
            except BaseException as error:  # noqa: BLE001
                traceback.print_exc()
                sys.last_value, status = error, 1
            atexit._run_exitfuncs()
        finally:
            os._exit(status)

    def __getitem__(self, kind):
        return [value for each, value in self._notes if each == kind]


class Streamer:
    """Notes the prompt and the tokens, and calls `fault` when the token `fail_at` reaches it."""

    def __init__(self, fail_at=None, fault=die):
        self.puts, self.fail_at, self.fault = 0, fail_at, fault

    def put(self, tokens):
        if self.puts == self.fail_at:
            self.fault()
        note("token" if self.puts else "prompt", tokens.tolist())
        self.puts += 1

    def end(self):
        note("end", True)


def watch(model, fail_after=None, fault=die):
    """Notes each forward pass's width and logits, and calls `fault` in the one after so many."""
    passes = 0

    def before(_, inputs):
        nonlocal passes
        passes += 1
        if passes - 1 == fail_after:
            fault()
        note("width", inputs[0].shape[1])

    model.get_input_embeddings().register_forward_pre_hook(before)
    model.get_output_embeddings().register_forward_hook(
        lambda _, __, logits: note("logits", digest(logits[:, -1]))
    )


class Story:
    """A program that makes one call of generate. `model` and `arguments` make what it needs."""

    def __init__(self, model, arguments, name="story"):
        self.model, self.arguments, self.name = model, arguments, name

    def program(self, *, protected=True, kill_after=None, fault=die, streamer=None, seed=1):
        model, arguments = self.model(), self.arguments()
        watch(model, kill_after, fault)
        torch.manual_seed(seed)
        if protected:
            model.generate = resumable(model, self.name)
        output = model.generate(**arguments, streamer=streamer or Streamer())
        note("output", getattr(output, "sequences", output).tolist())
        if arguments.get("do_sample"):
            note("random", torch.rand(1).item())
        if cache := getattr(output, "cache", None):
            note("cache", digest(*(t for each in cache.layers for t in (each.keys, each.values))))

    def run(self, *, environment=None, may_raise=False, **how):
        return Life(lambda: self.program(**how), may_raise=may_raise, **environment or {})

    def stock(self):
        return self.run(protected=False)

    def check_resumes(self, *kills):
        """Its lives together do just what one without Concordia does, and nothing twice."""
        stock = self.stock()
        lives = [self.run(kill_after=each, seed=1 + n) for n, each in enumerate([*kills, None])]
        assert [life.was_killed for life in lives] == [True] * len(kills) + [False]
        assert [life.messages for life in lives] == [[]] * len(lives)
        for kind in "output", "token", "width", "logits", "end", "random", "cache":
            assert [each for life in lives for each in life[kind]] == stock[kind], kind
        earlier = len(stock["token"]) - len(lives[-1]["token"])
        assert lives[-1].resumptions == [f"concordia: resuming 'story' after token {earlier}"]
        assert lives[0]["prompt"] == stock["prompt"]
        assert not any(row for life in lives[1:] for row in life["prompt"][0])
        return stock

    def check_starts_cold(self, *causes):
        stock, life = self.stock(), self.run()
        for kind in "output", "prompt", "token", "width", "logits", "end":
            assert life[kind] == stock[kind], kind
        (message,) = life.messages
        assert all(cause in message for cause in causes) and not life.resumptions, message


def objects(path):
    with Store(path, read_only=True) as store:
        return {name: store.size(name) for name in store.names()}


def damage(path, name, offset=0):
    """Flips a bit of an object, wherever the file has the bytes at that offset."""
    with Store(path, read_only=True) as store:
        sought = store.read(name, offset, 48)
    content = path.read_bytes()
    assert sought in content
    with path.open("r+b") as file:
        file.write(content.replace(sought, bytes([sought[0] ^ 1]) + sought[1:]))
