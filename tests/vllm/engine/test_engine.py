"""A whole engine with a tiny model. Each run is a process of its own, and ends by SIGKILL."""

import gc
import importlib
import multiprocessing
import os
import shutil
import signal
import time
from pathlib import Path
from typing import NamedTuple

import pytest
from stored import await_seals, counters, damage_block, flip
from tiny import BLOCK, FLAG, prompt, write_adapter, write_model
from vllm import LLM, SamplingParams
from vllm.lora.request import LoRARequest

# Once here, and not in every child.
for module in (
    "vllm.entrypoints.common.cli_args",
    "vllm.v1.engine.llm_engine",
    "vllm.v1.worker.cpu_worker",
    "vllm.v1.worker.cpu.standalone_model_runner",
    "vllm.model_executor.models.transformers",
):
    importlib.import_module(module)

PROMPT = prompt(8 * BLOCK + 5)


class Answer(NamedTuple):
    tokens: list
    reused: int


def generate(model, tokens=PROMPT, count=40, *, adapter=None, flag=FLAG, **settings):
    def child():
        os.setpgid(0, 0)
        gc.freeze()  # vLLM collects often, which would copy every page
        llm = LLM(
            str(model),
            skip_tokenizer_init=True,
            enforce_eager=True,
            block_size=BLOCK,
            kv_cache_memory_bytes=32 << 20,
            kernel_config={"enable_jit_warmup": False},
            kv_transfer_config=flag,
            enable_lora=adapter is not None,
            **{"dtype": "float32"} | settings,
        )
        (result,) = llm.generate(
            {"prompt_token_ids": tokens},
            SamplingParams(temperature=0, max_tokens=count, ignore_eos=True, detokenize=False),
            lora_request=adapter and LoRARequest("tuned", 1, str(adapter)),
            use_tqdm=False,
        )
        sender.send(Answer(list(result.outputs[0].token_ids), result.num_cached_tokens))
        time.sleep(600)

    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    sender.close()
    try:
        assert receiver.poll(600)
        answer = receiver.recv()
        if flag:
            await_seals(Path(os.environ["CONCORDIA_STORE"]))
        return answer
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.join()


def cold(model, *arguments, **settings):
    """What vLLM says with no connector."""
    return generate(model, *arguments, flag=None, **settings)


@pytest.fixture(scope="module")
def right(model):
    return cold(model, count=80).tokens


def test_a_generation_goes_on_where_it_was_killed(model, right, messages):
    assert generate(model) == (right[:40], 0)
    assert generate(model, PROMPT + right[:40]) == (right[40:], 9 * BLOCK)
    assert messages() == []


def test_other_weights_and_back(model, right, messages, tmp_path):
    """All at one path, and the first are copied there anew."""
    folder = shutil.copytree(model, tmp_path / "model")
    generate(folder)
    other = cold(write_model(folder, seed=1))
    assert other.tokens != right[:40]
    assert generate(folder) == other
    (message,) = messages()
    assert message.startswith("starting cold: ")
    assert message.endswith("is for other weights")

    shutil.copytree(model, folder, dirs_exist_ok=True)
    assert generate(folder) == (right[:40], 8 * BLOCK)
    assert messages() == []


@pytest.mark.parametrize(
    ("settings", "summary"),
    [
        ({"dtype": "bfloat16"}, "dtype bfloat16"),
        ({"hf_overrides": {"rope_parameters": {"rope_type": "default", "rope_theta": 9.0}}}, ""),
    ],
    ids=["dtype", "rope"],
)
def test_other_settings(model, right, messages, settings, summary):
    generate(model)
    other = cold(model, **settings)
    assert other.tokens != right[:40]
    assert generate(model, **settings) == other
    (message,) = messages()
    assert message.startswith("starting cold: ")
    assert f"is for other settings than these ({summary}" in message


def test_another_adapter_by_the_same_name_and_path(model, messages, tmp_path):
    first = generate(model, adapter=write_adapter(tmp_path, seed=1))
    assert generate(model, adapter=tmp_path) == (first.tokens, 8 * BLOCK)
    other = cold(model, adapter=write_adapter(tmp_path, seed=2))
    assert other.tokens != first.tokens
    assert generate(model, adapter=tmp_path) == other
    (message,) = messages()
    assert message.startswith("starting cold with the adapter 'tuned'")


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda store: damage_block(store, 0), "recomputing what is damaged: "),
        (lambda store: flip(store, 40), "starting cold: "),
        (lambda store: os.truncate(store, 1 << 20), "starting cold: "),
    ],
    ids=["block", "superblock", "cut short"],
)
def test_a_damaged_store(model, right, stores, messages, spoil, said):
    generate(model)
    spoil(*stores.iterdir())
    assert generate(model).tokens == right[:40]
    assert counters(*stores.iterdir())["restores"] == 0
    (message,) = messages()
    assert message.startswith(said)
    assert generate(model) == (right[:40], 8 * BLOCK)
    assert messages() == []


def test_a_full_store_keeps_the_start_of_the_context(model, right, messages, monkeypatch):
    monkeypatch.setenv("CONCORDIA_SIZE", "1M")
    tokens = prompt(40 * BLOCK)
    answer = cold(model, tokens)
    for reused in 0, 8 * BLOCK:
        assert generate(model, tokens) == (answer.tokens, reused)
        (message,) = messages()
        assert message.startswith(f"the store is full at {8 * BLOCK} tokens")


def test_local_attention(tmp_path, messages):
    kinds = ["sliding_attention", "full_attention"]
    model = write_model(
        tmp_path, kind="qwen2", use_sliding_window=True, sliding_window=48, layer_types=kinds
    )
    answer = cold(model)
    assert generate(model) == answer
    (message,) = messages()
    assert message.endswith("local attention, unless --disable-hybrid-kv-cache-manager is given")

    for reused in 0, 8 * BLOCK:
        assert generate(model, disable_hybrid_kv_cache_manager=True) == (answer.tokens, reused)
    assert messages() == []
