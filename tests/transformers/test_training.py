"""A killed training run ends with the weights of an undisturbed one, bit for bit."""

import collections
import random

import numpy
import pytest
import tiny
import torch
from concordia import Store, UnsupportedError
from concordia.transformers import Training, forget, resumable
from lives import Life, Streamer, damage, die, digest, note, objects
from torch.optim import SGD, Adafactor, AdamW, lr_scheduler

STEPS = 8


def lora(**changes):
    return tiny.with_lora(lora_dropout=0.2, **changes)


def seed_all(seed):
    torch.manual_seed(seed)
    numpy.random.seed(seed)
    random.seed(seed)


def examples():
    """From all three generators."""
    shape = random.randint(1, 3), numpy.random.randint(3, 9)
    return torch.randint(2, 96, shape)


def train(
    kill_at=None, *, seed=1, protected=True, make=lora, optimizer=AdamW, every=1, each_step=None
):
    model = make().train()
    optimizer = optimizer(model.parameters(), lr=0.01)
    scheduler = lr_scheduler.MultiStepLR(optimizer, [2, 5], gamma=0.5)
    seed_all(seed)
    training = protected and Training(model, "tutor", optimizer, scheduler)
    for step in range(training.step if protected else 0, STEPS):
        tokens = each_step(model, step) if each_step else examples()
        model(input_ids=tokens, labels=tokens).loss.backward()
        if step % every == every - 1:
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()
        if step == kill_at:
            die()
        note("sealed", protected and training.commit())
        note("weights", digest(*model.state_dict().values()))


def check_resumes(**how):
    stock = Life(lambda: train(protected=False, **how))
    lives = [
        Life(lambda: train(1, **how)),
        Life(lambda: train(5, seed=2, **how)),
        Life(lambda: train(seed=3, **how)),
    ]
    assert [len(life["weights"]) for life in lives] == [1, 4, 3]
    assert [each for life in lives for each in life["weights"]] == stock["weights"]
    assert lives[-1].resumptions == ["concordia: resuming 'tutor' after step 5"]
    assert len(set(stock["weights"])) > 2 and not any(life.messages for life in lives)


def check_starts_cold(cause, **how):
    stock, life = Life(lambda: train(protected=False, **how)), Life(lambda: train(**how))
    (message,) = life.messages
    assert life["weights"] == stock["weights"] and cause in message
    return life


@pytest.mark.parametrize(
    "optimizer",
    [
        AdamW,
        Adafactor,
        pytest.param(lambda *a, **k: AdamW(*a, **k, fused=True), id="fused"),
        pytest.param(lambda *a, **k: SGD(*a, **k, momentum=0.9), id="SGD"),
    ],
)
def test_an_adapter_resumes(optimizer):
    check_resumes(optimizer=optimizer)


@pytest.mark.parametrize(
    "make",
    [
        pytest.param(lambda: lora(base=tiny.llama().bfloat16()).bfloat16(), id="bfloat16"),
        pytest.param(lambda: lora(use_dora=True, modules_to_save=["lm_head"]), id="DoRA"),
        pytest.param(lambda: tiny.llama(tie_word_embeddings=True), id="every weight"),
    ],
)
def test_other_kinds_of_training_resume(make):
    check_resumes(make=make)


def test_accumulated_gradients_resume():
    check_resumes(every=3)


def test_frozen_weights_that_change_resume():
    def meddle(model, step):
        if step == 2:
            model.get_output_embeddings().weight.data.mul_(1.5)
        model.get_input_embeddings().requires_grad_(step >= 3)
        return examples()

    check_resumes(each_step=meddle)


def test_an_adapter_that_learns_from_its_own_samples_resumes_in_mid_sample():
    def program(kill_in=None, seed=1, protected=True):
        def sample(model, step):
            generate = resumable(model, "tutor") if protected else model.generate
            streamer = Streamer(fail_at=6 if step == kill_in else None)
            prompt = torch.tensor([[step + 2]])
            return generate(input_ids=prompt, do_sample=True, max_new_tokens=9, streamer=streamer)

        train(seed=seed, protected=protected, each_step=sample)

    stock = Life(lambda: program(protected=False))
    first, second = Life(lambda: program(kill_in=3)), Life(lambda: program(seed=2))
    assert first["weights"] + second["weights"] == stock["weights"]
    assert second["token"] == stock["token"][3 * 9 + 6 :] and not second.messages


def test_a_step_does_not_take_up_the_like_sample_of_an_earlier_step():
    def sample(model, step):
        generate = resumable(model, "tutor")
        return generate(input_ids=torch.tensor([[2]]), do_sample=True, max_new_tokens=4)

    def program(kill_at=None):
        train(kill_at, each_step=sample, every=4)

    stock = Life(program)["weights"]
    Life(lambda: forget("tutor"))
    assert Life(lambda: program(kill_at=2))["weights"] + Life(program)["weights"] == stock


def test_a_kill_in_a_commit_goes_back_one_step():
    first = Life(train, CONCORDIA_FAULT="kill-commit@4")
    assert first.was_killed and len(first["weights"]) == 3
    assert Life(train)["weights"] == Life(lambda: train(protected=False))["weights"][3:]


def test_what_was_learnt_outlives_a_clean_exit_until_it_is_forgotten(store):
    first = Life(train)
    assert Life(train)["weights"] == []
    Life(lambda: forget("tutor"))
    assert objects(store) == {} and Life(train)["weights"] == first["weights"]


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ({"make": lambda: lora(base=tiny.llama(seed=1))}, "other weights"),
        ({"make": lambda: lora(base=tiny.llama().bfloat16())}, "another dtype"),
        ({"make": lambda: lora(lora_alpha=3)}, "another adapter"),
        ({"make": lambda: lora(r=2)}, "another adapter"),
        ({"make": lambda: lora(seed=1)}, "another adapter"),
        ({"optimizer": SGD}, "another optimiser"),
    ],
    ids=["weights", "dtype", "alpha", "rank", "start", "optimiser"],
)
def test_runs_a_b_a(how, cause):
    assert Life(lambda: train(5)).was_killed
    check_starts_cold(cause, **how)
    assert Life(train)["weights"] == Life(lambda: train(protected=False))["weights"][5:]


def test_training_every_weight_of_another_model_starts_cold():
    assert Life(lambda: train(5, make=tiny.llama)).was_killed
    check_starts_cold("other weights", make=lambda: tiny.llama(seed=1))


def test_damage_leaves_the_model_untouched(store):
    assert Life(lambda: train(5)).was_killed
    ((name, size),) = (each for each in objects(store).items() if each[0].endswith(".state"))
    damage(store, name, size - 2000)
    check_starts_cold("damaged")
    assert Life(train)["weights"] == []


def test_a_full_store(monkeypatch):
    monkeypatch.setenv("CONCORDIA_SIZE", "1M")
    for _ in range(2):
        life = check_starts_cold("the store is full", make=lambda: lora(r=512))
        assert life["sealed"] == [False] * STEPS


class Holder:
    def __init__(self, state=None):
        self.state = state

    def state_dict(self):
        return self.state

    def load_state_dict(self, state):
        self.state = state


def test_every_kind_of_state_comes_back_as_it_was():
    state = {
        "plain": [None, True, 2**80, -0.0, float("inf"), 0.1, "é\ud800", b"\xff", (), {}],
        (1, 2): {3: ("tuple", {"tensor": 1}), "3": collections.Counter([4, 4])},
        "numpy": [
            numpy.float64(0.1),
            numpy.bool_(True),
            numpy.arange(6, dtype="u2").reshape(2, 3).T,
        ],
        "torch": [
            torch.tensor(3),
            torch.empty(0, 2),
            torch.eye(3).bfloat16()[:1, 1],
            torch.eye(2) > 0,
        ],
    }

    def program(holder):
        model, outside = lora(), torch.nn.Parameter(torch.full([2], float(holder.state is None)))
        Training(model, "tutor", SGD([*model.parameters(), outside]), holder).commit()
        note("state", [ascii(holder.state), outside.tolist()])

    expected = [[ascii(state), [0, 0]]]
    assert Life(lambda: program(Holder(state)))["state"] == expected
    assert Life(lambda: program(Holder()))["state"] == expected


def test_state_that_needs_pickle_is_refused_at_once(store):
    model = lora()
    with pytest.raises(UnsupportedError, match="holds a range"):
        Training(model, "tutor", AdamW(model.parameters()), Holder({"order": range(3)}))
    with pytest.raises(TypeError, match="a list has no state_dict"):
        Training(model, "tutor", AdamW(model.parameters()), [])
    assert not store.exists()


@pytest.mark.parametrize("to_model", [False, True])
def test_parameters_that_a_restart_would_lack_are_refused(to_model):
    def program():
        model = lora()
        optimizer = AdamW(model.parameters())
        training = Training(model, "tutor", optimizer)
        if to_model:
            model.add_adapter("later", model.peft_config["default"])
        else:
            optimizer.add_param_group({"params": [torch.zeros(1)]})
        with pytest.raises(UnsupportedError, match="adds parameters"):
            training.commit()

    assert Life(program).status == 0


def test_a_run_that_could_not_read_the_store_never_overwrites_it(store):
    def program():
        holder = Store(store, identity="concordia.transformers 1")
        train(2, each_step=lambda *_: holder.close() or examples())

    assert Life(lambda: train(5)).was_killed
    life = Life(program)
    assert life["sealed"] == [False, False] and len(life.messages) == 1
    assert len(Life(train)["weights"]) == STEPS - 5
