"""A release's generations and training are put back as they were. No result of arithmetic is compared."""

import random

import numpy
import pytest
import tiny
import torch
import transformers
from concordia.transformers import Training, _fingerprint, resumable
from lives import Life, die, digest, note
from releases import RELEASES, pack, unpack

VERSIONS = [transformers.__version__, tiny.peft.__version__, torch.__version__.split("+")[0]]
# Another version of those libraries rightly changes these parts of a fingerprint.
VERSIONED_PARTS = {"library", "config", "settings", "adapter", "trained"}
TOKENS, STEPS = 9, 3


def exact(model):
    """Random weights, and RoPE's frequencies, may differ from one processor to another."""
    tensors = dict(model.named_parameters()) | dict(model.named_buffers())
    for name, tensor in tensors.items():
        values = (torch.arange(tensor.numel()) * 37 + sum(name.encode())) % 61 - 30
        tensor.data.copy_(values.view(tensor.shape) / 64)
    return model


def plain(value):
    """With the type of everything in it."""
    if isinstance(value, torch.Tensor):
        return [str(value.dtype), list(value.shape), digest(value)]
    if isinstance(value, numpy.ndarray | numpy.generic):
        return [type(value).__name__, value.dtype.str, value.tolist()]
    if isinstance(value, dict | list | tuple):
        items = value.items() if isinstance(value, dict) else value
        return [type(value).__name__, *map(plain, items)]
    return repr(value)


def draws():
    return [
        torch.randint(1 << 30, ()).item(),
        numpy.random.randint(1 << 30),
        random.getrandbits(30),
    ]


def generate(is_recording):
    """Sampled, for a padded batch, with a window that has wrapped in one of two layers."""
    model, passes = exact(tiny.gemma()), []

    def before(_, __, inputs):
        passes.append(None)
        if len(passes) == (TOKENS + 1 if is_recording else 1):
            (cache,) = (each for each in inputs.values() if isinstance(each, transformers.Cache))
            layers = [[each.get_seq_length(), each.keys, each.values] for each in cache.layers]
            note("state", plain([inputs["input_ids"], layers, torch.get_rng_state()]))
            if is_recording:
                die()

    class Streamer:
        def put(self, tokens):
            note("put", tokens.tolist())

        def end(self):
            pass

    model.register_forward_pre_hook(before, with_kwargs=True)
    arguments = tiny.request(tiny.BATCH, do_sample=True)()
    note("output", resumable(model, "a/story")(**arguments, streamer=Streamer()).tolist())


def finish(is_recording):
    model = exact(tiny.llama())
    if not is_recording:
        model.register_forward_pre_hook(die)
    note("state", resumable(model, "finished")(**tiny.request()()).tolist())
    die()  # a clean end would drop it


class Sundries:
    state = None

    def state_dict(self):
        return self.state

    def load_state_dict(self, state):
        self.state = state


def train(is_recording):
    model = exact(tiny.with_lora(r=1, target_modules=["k_proj"])).train()
    trained = [each for each in model.parameters() if each.requires_grad]
    optimizer, sundries = torch.optim.AdamW(trained, lr=0.01), Sundries()
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [2, 5], gamma=0.5)
    training = Training(model, "tutor", optimizer, scheduler, sundries)
    for _ in range(STEPS if is_recording else 0):
        optimizer.zero_grad()
        tokens = torch.randint(2, 96, (2, 5))
        model(input_ids=tokens, labels=tokens).loss.backward()
        optimizer.step()
        scheduler.step()
        arrays = numpy.arange(6, dtype="i2").reshape(2, 3), numpy.float32(0.5)
        tensors = torch.ones(2, dtype=torch.bfloat16), torch.empty(0, 2)
        sundries.state = {1: b"\0\xff", "all": [None, True, 0.1, arrays, tensors]}
        assert training.commit()
    state = [
        training.step,
        [[each, each.grad] for each in trained],
        optimizer.state_dict()["state"],
    ]
    state += [scheduler.milestones, scheduler.get_last_lr(), sundries.state, draws()]
    note("state", plain(state))


PROGRAMS = {"generate": generate, "finish": finish, "train": train}


def live(name, then=None):
    """Given the facts of a release, it resumes. Otherwise it records."""
    of_parts = _fingerprint.of_parts
    kept = then[name]["parts"] if then and then["versions"] != VERSIONS else {}

    def noted(**parts):
        note("parts", digests := of_parts(**parts))
        return {part: kept.get(part, each) for part, each in digests.items()}

    def program():
        _fingerprint.of_parts = noted
        PROGRAMS[name](is_recording=not then)

    return Life(program)


@pytest.fixture(params=RELEASES)
def then(request, store):
    return unpack(request.param, "transformers", store.parent)


def test_its_generation_resumes(then):
    life = live("generate", then)
    assert (life.messages, life["state"]) == ([], then["generate"]["state"])
    prompt, *tokens = then["generate"]["put"]
    (output,) = life["output"]
    assert len(tokens) == TOKENS
    assert [row[: len(prompt[0]) + TOKENS] for row in output] == numpy.c_[prompt, *tokens].tolist()


@pytest.mark.parametrize("name", ["finish", "train"])
def test_its_finished_generation_and_its_training_are_put_back(then, name):
    life = live(name, then)
    assert (life.messages, life["state"]) == ([], then[name]["state"])


def record(store):
    facts = {"versions": VERSIONS}
    for name in PROGRAMS:
        life = live(name)
        assert len(life["state"]) == 1 and not life.messages
        parts = {k: v for each in life["parts"] for k, v in each.items() if k in VERSIONED_PARTS}
        facts[name] = {"parts": parts, "state": life["state"], "put": life["put"]}
    pack("transformers", store.parent, facts)
