"""A killed generation carries on with the same logits, bit for bit, and repeats no work."""

import copy
import gc
import random
import subprocess
import sys
import threading
import time
import weakref
from pathlib import Path

import pytest
import tiny
import torch
import transformers
from concordia.transformers import _kv, resumable
from lives import Life, Story, Streamer, die, note, objects, watch
from tiny import BATCH, request
from transformers import (
    DeepseekV3ForCausalLM,
    DynamicCache,
    Gemma4ForCausalLM,
    Phi3ForCausalLM,
    StaticCache,
)

each_cache = pytest.mark.parametrize("cache", ["dynamic", "static"])
each_choice = pytest.mark.parametrize("do_sample", [False, True], ids=["greedy", "sampled"])


@each_cache
@each_choice
@pytest.mark.parametrize("prompt", [tiny.PROMPT, BATCH], ids=["alone", "padded"])
def test_a_generation_resumes(cache, do_sample, prompt):
    arguments = request(prompt, do_sample=do_sample, cache_implementation=cache)
    Story(tiny.llama, arguments).check_resumes(1, 5, 7)


@each_cache
@each_choice
def test_rows_that_have_finished_stay_so(cache, do_sample):
    settings = {"do_sample": do_sample, "cache_implementation": cache}
    rows = [row[5:] for row in Story(tiny.llama, request(BATCH, **settings)).stock()["output"][0]]
    ends = [next(token for token in rows[row][1:] if token not in rows[1]) for row in (0, 2)]
    arguments = request(BATCH, eos_token_id=ends, **settings)
    stock = Story(tiny.llama, arguments).check_resumes(2, 1, 1, 1, 4)
    assert [token == 0 for token in stock["token"][8]] == [True, False, True]


@each_cache
@pytest.mark.parametrize(
    ("model", "prompt"),
    [(tiny.gemma, [[3, 4]]), (tiny.mistral, BATCH), (tiny.gemma, [list(range(1, 20))])],
    ids=["short", "padded", "longer than the window"],
)
def test_a_sliding_window_resumes_at_every_place(cache, model, prompt):
    settings = {"cache_implementation": cache, "return_dict_in_generate": True}
    Story(model, request(prompt, do_sample=True, **settings)).check_resumes(*[1] * 7, 5)


@each_cache
def test_a_cache_resumes_that_is_gathered_in_pieces_as_on_a_gpu(cache, monkeypatch):
    monkeypatch.setattr(_kv, "_in_place", lambda *_: None)
    monkeypatch.setattr(_kv, "_GATHER_BYTES", 800)
    Story(tiny.gemma, request(BATCH, cache_implementation=cache)).check_resumes(1, 6)


def test_a_sliding_window_takes_no_more_room_than_it_holds(store):
    Story(tiny.mistral, request(max_new_tokens=40)).run(kill_after=35)
    assert objects(store)["generate/story/1.kv0"] == 5 * (2 * 2 * 2 * 8 * 4)


def latent_attention():
    sizes = {"kv_lora_rank": 8, "q_lora_rank": 8, "qk_rope_head_dim": 4, "qk_nope_head_dim": 8}
    return tiny.model(DeepseekV3ForCausalLM, num_key_value_heads=4, v_head_dim=6, **sizes)


def shared_layers():
    layers = {"num_hidden_layers": 6, "layer_types": ["sliding_attention", "full_attention"] * 3}
    sizes = {"head_dim": 8, "global_head_dim": 16, "sliding_window": 6, "num_kv_shared_layers": 2}
    return tiny.model(Gemma4ForCausalLM, hidden_size_per_layer_input=0, **layers, **sizes)


def new_cache_at_8():
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [3.0] * 4}
    return tiny.model(Phi3ForCausalLM, original_max_position_embeddings=8, rope_parameters=rope)


def stretching_rope():
    rope = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 100.0}
    return tiny.llama(max_position_embeddings=8, rope_parameters=rope)


def bfloat16():
    return tiny.llama().bfloat16()


def dropping_out():
    return tiny.with_lora(lora_dropout=0.5).train()


@pytest.mark.parametrize(
    "model",
    [
        tiny.gpt2,
        tiny.with_lora,
        bfloat16,
        latent_attention,
        shared_layers,
        new_cache_at_8,
        stretching_rope,
    ],
)
def test_other_kinds_of_model_resume(model):
    Story(model, request(do_sample=True)).check_resumes(4, 1, 1, 1, 3)


def test_dropout_resumes_even_if_greedy():
    Story(dropping_out, request()).check_resumes(4, 3)


@pytest.mark.parametrize(
    "settings",
    [
        {"repetition_penalty": 1.5, "no_repeat_ngram_size": 2, "bad_words_ids": [[27], [5, 6]]},
        {"eos_token_id": list(range(40, 96)), "min_new_tokens": 9, "begin_suppress_tokens": [7]},
        {"temperature": 0.7, "top_k": 20, "top_p": 0.9, "min_p": 0.01, "num_return_sequences": 2},
        {"prefill_chunk_size": 2, "max_time": 1000.0},
        {"max_new_tokens": None, "max_length": 16, "forced_eos_token_id": 3},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_settings_count_from_the_original_prompt(settings):
    Story(tiny.llama, request(BATCH, do_sample=True, **settings)).check_resumes(4, 3)


def test_rules_of_the_users_resume_if_they_have_a_key():
    class Stop(transformers.StoppingCriteria):
        resume_key = "the first row at 8"

        def __call__(self, tokens, scores):
            return torch.tensor([tokens.shape[1] == 8, False, False])

    def even(row, tokens):
        return list(range(2, 96, 2))

    even.resume_key = ""
    rules = {"stopping_criteria": [Stop()], "prefix_allowed_tokens_fn": even}
    stock = Story(tiny.llama, request(BATCH, eos_token_id=95, **rules)).check_resumes(3, 2)
    assert stock["token"][-1][0] == 0 and stock["token"][-1][1] % 2 == 0


@pytest.mark.parametrize("is_static", [False, True])
@pytest.mark.parametrize("cached", [0, 3])
def test_the_callers_cache_is_filled(is_static, cached):
    def arguments():
        model = tiny.llama()
        cache = StaticCache(model.config, 32) if is_static else DynamicCache()
        if cached:
            with torch.no_grad():
                model(torch.tensor(tiny.PROMPT)[:, :cached], cache=cache)
        return request(cache=cache, return_dict_in_generate=True)()

    assert Story(tiny.llama, arguments).check_resumes(2, 4)["width"][0] == 4 - cached


def test_the_compiled_step_is_the_first_to_run():
    """On a GPU, generate compiles the steps of a static cache, but not its prefill."""

    def model():
        made = tiny.llama()
        made._valid_auto_compile_criteria = lambda *_: True
        made.get_compiled_call = lambda _: lambda **inputs: note("compiled", 1) or made(**inputs)
        return made

    story = Story(model, request(cache_implementation="static"))
    assert story.run(kill_after=5).was_killed
    life = story.run()
    assert life["compiled"] == life["width"] == [1] * 9


def test_a_kill_between_commit_and_emit_keeps_that_token_from_the_streamer_alone():
    story = Story(tiny.llama, request(do_sample=True))
    stock, first, second = story.stock(), story.run(streamer=Streamer(fail_at=5)), story.run()
    assert first["token"] == stock["token"][:4]
    assert second["token"] == stock["token"][5:]
    assert second["output"] == stock["output"]


@pytest.mark.parametrize("commit", [1, 2, 14])
def test_a_kill_in_a_commit_loses_no_token(commit):
    story = Story(tiny.mistral, request(do_sample=True))
    first = story.run(environment={"CONCORDIA_FAULT": f"kill-commit@{commit}"})
    stock, second = story.stock(), story.run()
    assert first.was_killed and len(first["token"]) == commit - 1
    assert first["token"] + second["token"] == stock["token"]
    assert second["logits"] == stock["logits"][commit - 1 :]


def test_kills_at_random_instants_never_repeat_a_token():
    story = Story(tiny.gemma, request(BATCH, do_sample=True, max_new_tokens=80))
    delays = random.Random(1)

    def arm():
        threading.Timer(delays.uniform(0.003, 0.03), die).start()

    def program():
        story.program(kill_after=1, fault=arm)
        time.sleep(1)

    stock, lives = story.stock(), []
    while not (lives and lives[-1]["output"]):
        delays.random()
        lives.append(Life(program))
        assert len(lives) <= 80 and not lives[-1].messages
    assert len(lives) > 2 and lives[-1]["output"] == stock["output"]
    place = 0
    for life in lives:
        tokens, expected = life["token"], stock["token"]
        place += tokens != expected[place : place + len(tokens)]  # the kill's token, if any
        assert tokens == expected[place : place + len(tokens)]
        place += len(tokens)
    assert place >= len(stock["token"]) - 1


def test_a_failure_in_a_step_keeps_it_from_the_log():
    """As a fault of the device does, which surfaces after the step has touched the cache."""

    def fail(tokens, scores):
        if tokens.shape[1] == 10 and is_faulty:
            raise RuntimeError("an illegal memory access")
        return torch.tensor([False])

    fail.resume_key = ""
    story, is_faulty = Story(tiny.llama, request(stopping_criteria=[fail])), True
    assert "illegal memory" in story.run(may_raise=True).errors
    is_faulty = False
    assert story.run()["logits"] == story.stock()["logits"][5:]


def test_an_interruption_in_the_middle_of_logging_leaves_the_step_before():
    story = Story(tiny.mistral, request(do_sample=True))

    def interrupt_the_next_write():
        def interrupt(*_):
            _kv.write = write
            raise KeyboardInterrupt

        write, _kv.write = _kv.write, interrupt

    def program():
        with pytest.raises(KeyboardInterrupt):
            story.program(kill_after=8, fault=interrupt_the_next_write)
        story.program(seed=2)

    stock, life = story.stock(), Life(program)
    assert life["logits"] == stock["logits"][:9] + stock["logits"][8:]
    assert (life["token"], life.messages) == (stock["token"], [])


def test_a_calls_cache_is_freed_as_it_returns():
    def program():
        gc.disable()
        generate = resumable(tiny.llama(), "story")
        cache = weakref.ref(generate(**request(return_dict_in_generate=True)()).cache)
        note("freed", cache() is None)

    assert Life(program)["freed"] == Life(program, CONCORDIA_STORE="/nowhere/x")["freed"] == [True]


def test_a_deep_copy_generates_with_its_own_weights():
    def program():
        model = tiny.llama()
        model.generate = resumable(model, "story")
        twin = copy.deepcopy(model)
        twin.load_state_dict(tiny.llama(seed=5).state_dict())
        for each in twin, tiny.llama(seed=5), model:
            note("output", each.generate(torch.tensor(tiny.PROMPT), max_new_tokens=8).tolist())

    twin, expected, original = Life(program)["output"]
    assert twin == expected != original


def test_threads_share_a_model_and_a_store():
    def program(kill_at=None, protected=True):
        model = tiny.llama()
        watch(model)
        together = threading.Barrier(3, action=die)

        def talk(index):
            generate = resumable(model, f"user/{index}") if protected else model.generate
            streamer = Streamer(kill_at, together.wait)
            output = generate(**request([[index + 1, 9]])(), streamer=streamer)
            note("output", output.tolist())

        threads = [threading.Thread(target=talk, args=[index]) for index in range(3)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    assert Life(lambda: program(kill_at=10)).was_killed
    stock, life = Life(lambda: program(protected=False)), Life(program)
    assert len(stock["output"]) == 3 and sorted(life["output"]) == sorted(stock["output"])
    assert life["width"] == [1] * 3 * 4


def test_a_real_restart_needs_no_fixed_hash_seed(ckptctl, store, tmp_path):
    """In new interpreters, under `ckptctl run`. An adapter's target_modules is a set."""
    script = f"""
import os, sys
sys.path.insert(0, {str(Path(__file__).parent)!r})
import tiny, torch
from concordia.transformers import resumable

is_first = not os.path.exists("started")
open("started", "w").close()
targets = ["q_proj", "k_proj", "v_proj", "o_proj", "up_proj", "down_proj", "gate_proj"]
model = tiny.with_lora(target_modules=targets)
arguments = tiny.request(do_sample=True)()
torch.manual_seed(1)
expected = model.generate(**arguments)

class Streamer:
    count = 0
    def put(self, tokens):
        self.count += 1
        if is_first and self.count == 9:
            os.kill(os.getpid(), 9)
    def end(self):
        print(self.count - 1, "more")

torch.manual_seed(1 if is_first else 2)
model.generate = resumable(model, "story")
print(model.generate(**arguments, streamer=Streamer()).equal(expected))
"""
    command = [ckptctl, "run", "--", "env", "PYTHONHASHSEED=random", sys.executable, "-c", script]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (0, "6 more\nTrue\n"), done.stderr
    assert objects(store) == {}
