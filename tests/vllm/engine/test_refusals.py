"""What the connector cannot handle is said once, and the server goes on."""

import pytest
import torch
from checked import Engine
from concordia.vllm._planner import Planner
from concordia.vllm._pool import Pool
from stored import block_names
from tiny import BLOCK, FLAG, prompt, write_model
from vllm.lora.request import LoRARequest

PROMPT = prompt(3 * BLOCK + 1)


def serve(engine):
    with engine:
        assert engine.generate(PROMPT, 40) == 0
        assert engine.generate(prompt(100, seed=1), 40) == 0


def assert_unprotected(messages, reason):
    (message,) = messages()
    assert message.startswith("vLLM runs unprotected: ")
    assert reason in message


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"flag": FLAG | {"kv_load_failure_policy": "fail"}}, 'must be "recompute"'),
        ({"flag": FLAG | {"kv_role": "kv_producer"}}, 'must be "kv_both"'),
        ({"enable_prefix_caching": False}, "prefix caching is off"),
        ({"load_format": "dummy"}, "--load-format dummy"),
        ({"weight_transfer_config": {"backend": "nccl"}}, "weights that are updated"),
    ],
)
def test_settings(model, stores, messages, settings, reason):
    serve(Engine(model, tensor_parallel_size=2, **settings))
    assert_unprotected(messages, reason)
    assert not stores.exists()


def test_a_draft_model(model, messages):
    drafts = {"method": "draft_model", "model": str(model), "num_speculative_tokens": 2}
    with Engine(model, speculative_config=drafts) as engine:
        engine.generate(PROMPT, 40)
    assert_unprotected(messages, "speculative decoding by draft_model")


def test_another_release(model, messages, monkeypatch):
    monkeypatch.setattr("vllm.__version__", "0.36.0")
    serve(Engine(model))
    assert_unprotected(messages, "is for vLLM 0.35, not 0.36.0")


def test_weights_replaced_during_start_up(tmp_path, messages):
    serve(Engine(write_model(tmp_path), edit=lambda _: write_model(tmp_path, seed=1)))
    assert_unprotected(messages, "has been written since vLLM started")


def test_a_store_that_another_server_has(model, messages):
    with Engine(model) as first:
        first.generate(PROMPT)
        serve(Engine(model))
    assert_unprotected(messages, "writer")


def test_a_file_in_the_folders_place(model, stores, messages):
    stores.write_text("notes")
    serve(Engine(model))
    assert_unprotected(messages, f"{stores} must be a folder")
    assert stores.read_text() == "notes"


def test_no_room_for_a_store(model, stores, messages, monkeypatch):
    monkeypatch.setenv("CONCORDIA_SIZE", "16T")
    serve(Engine(model))
    assert_unprotected(messages, "it needs 16.0 TiB")
    assert list(stores.iterdir()) == []


@pytest.mark.parametrize(
    ("owner", "method"), [(Planner, "plan_saves"), (Planner, "follow"), (Pool, "gather")]
)
def test_a_bug_of_ours(model, messages, monkeypatch, owner, method):
    monkeypatch.setattr(owner, method, lambda *_: 1 / 0)
    serve(Engine(model))
    assert_unprotected(messages, "ZeroDivisionError")


def test_a_bug_of_ours_in_a_load(model, messages, monkeypatch):
    serve(Engine(model))
    monkeypatch.setattr(Pool, "scatter", lambda *_: 1 / 0)
    serve(Engine(model))
    assert_unprotected(messages, "ZeroDivisionError")


def test_after_a_reset_the_weights_may_be_others(model, messages):
    with Engine(model) as engine:
        engine.generate(PROMPT)
        assert engine.core.reset_prefix_cache()
        assert engine.generate(PROMPT, 100, meaning=1) == 0
    assert_unprotected(messages, "the prefix cache was reset")
    with Engine(model) as engine:
        assert engine.generate(PROMPT, 100) == 3 * BLOCK


@pytest.mark.parametrize(
    ("extras", "reason"),
    [
        ({"lora_request": LoRARequest("a", 1, "someone/adapter")}, "not a folder of weights"),
        ({"prompt_embeds": torch.zeros(len(PROMPT), 4)}, "given as embeddings"),
    ],
)
def test_a_request_that_is_left_out(model, stores, messages, extras, reason):
    with Engine(model, enable_lora=True) as engine:
        for seed in range(2):
            engine.generate(prompt(len(PROMPT), seed), meaning=1, cache_salt="s", **extras)
        engine.generate(PROMPT)
    assert len(block_names(*stores.iterdir())) == 3
    (message,) = messages()
    assert message.startswith("a request runs unprotected: ")
    assert reason in message


def test_strict_mode_ends_the_server(model, monkeypatch):
    monkeypatch.setenv("CONCORDIA_STRICT", "1")
    with pytest.raises(RuntimeError, match="--load-format dummy, and CONCORDIA_STRICT is set$"):
        Engine(model, load_format="dummy")
