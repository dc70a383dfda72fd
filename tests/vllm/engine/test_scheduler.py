"""Saving and restoring under vLLM's scheduler. checked.py verifies every byte that is used."""

import hashlib
import random
import shutil

import concordia
import pytest
from checked import Engine, expected
from concordia.vllm._names import Chain
from stored import block_names, counters, damage_block, remove
from tiny import BLOCK, prompt, write_adapter
from vllm.lora.request import LoRARequest
from vllm.multimodal.inputs import MultiModalFeatureSpec, PlaceholderRange

PROMPT = prompt(5 * BLOCK + 7)
DRAFTS = {"method": "ngram", "num_speculative_tokens": 3, "prompt_lookup_max": 3}
overlapped = pytest.mark.parametrize("overlap", [False, True], ids=["stepwise", "overlapped"])


def warm(model, **settings):
    with Engine(model, **settings) as engine:
        assert engine.generate(PROMPT) == 0


@overlapped
def test_decoded_blocks_come_back_in_a_pool_of_another_size(model, overlap, messages):
    with Engine(model, overlap=overlap) as engine:
        request = engine.submit(PROMPT, 300)
        engine.run(until=lambda: request.num_output_tokens >= 100)
        received = list(request.all_token_ids)
    with Engine(model, overlap=overlap, blocks=40) as engine:
        engine.generate(prompt(100, seed=1))  # so that the same blocks are not free
        assert engine.generate(received, 50) == 8 * BLOCK
    assert messages() == []


def test_each_block_is_written_once_and_with_little_else(model, stores):
    def serve():
        with Engine(model, dtype="float32") as engine:
            engine.generate(PROMPT, 100)
            engine.generate(PROMPT, 100)
        return counters(*stores.iterdir())

    first = serve()
    assert first["payload_bytes"] == 8 * BLOCK * 1024
    assert first["logged_bytes"] < 1.02 * first["payload_bytes"]
    assert serve()["payload_bytes"] == 0


@pytest.mark.parametrize(
    ("saved", "loaded", "restored"),
    [
        ("LBHNC", "BHLNC", 5),
        ("BLHNC", "LHBNC", 5),
        ("LBNHC", "BLNHC", 5),
        ("BLNHC", "LBNHC", 5),
        ("LBNHC", "LBHNC", 0),
    ],
)
def test_layouts(model, monkeypatch, saved, loaded, restored):
    monkeypatch.setenv("VLLM_KV_CACHE_LAYOUT", saved)
    warm(model)
    monkeypatch.setenv("VLLM_KV_CACHE_LAYOUT", loaded)
    with Engine(model) as engine:
        assert engine.core.vllm_config.cache_config.kv_cache_layout == loaded
        assert engine.generate(PROMPT) == restored * BLOCK


def test_blocks_split_for_the_kernel(model):
    settings = {"additional_config": {"kernel_block": BLOCK // 2}}
    warm(model, **settings)
    with Engine(model, **settings) as engine:
        assert engine.generate(PROMPT) == 5 * BLOCK


def test_one_token_is_left_to_compute(model):
    warm(model)
    with Engine(model) as engine:
        assert engine.generate(PROMPT[: 5 * BLOCK]) == 4 * BLOCK


def test_a_restore_continues_a_local_hit(model):
    warm(model)
    with Engine(model) as engine:
        assert engine.generate(PROMPT[: 2 * BLOCK + 1]) == 2 * BLOCK
        assert engine.generate(PROMPT) == 5 * BLOCK


def test_the_same_tokens_after_another_prefix_are_other_blocks(model):
    warm(model)
    with Engine(model) as engine:
        assert engine.generate(PROMPT[:BLOCK] + PROMPT[2 * BLOCK :]) == BLOCK


@overlapped
def test_the_last_sampled_token_has_no_kv_to_save(model, overlap):
    tokens = prompt(2 * BLOCK - 5)
    with Engine(model, overlap=overlap) as engine:
        engine.generate(tokens, 5)
    with Engine(model) as engine:
        assert engine.generate([*tokens, *expected(tokens, 5), 7]) == BLOCK


@overlapped
def test_rejected_drafts_are_not_saved(model, overlap):
    prompts = [prompt(20 + seed, seed) for seed in range(8)]
    with Engine(model, overlap=overlap, speculative_config=DRAFTS) as engine:
        for tokens in prompts:
            engine.submit(tokens, 120)
        engine.run()
        assert engine.workers[0].computed_tokens > 1.5 * 8 * 140
    with Engine(model, speculative_config=DRAFTS) as engine:
        for tokens in prompts:
            assert engine.generate(tokens + expected(tokens, 120)) == 4 * BLOCK


@overlapped
def test_preempted_requests_are_restored_and_their_blocks_reused(model, stores, overlap, messages):
    prompts = [prompt(40, seed) for seed in range(4)]
    with Engine(model, overlap=overlap, blocks=10) as engine:
        requests = [engine.submit(tokens, 150) for tokens in prompts]
        engine.run()
        preemptions = sum(request.num_preemptions for request in requests)
        assert preemptions >= 3
        assert engine.workers[0].computed_tokens <= 4 * 190 + preemptions * (BLOCK + 2)
    assert counters(*stores.iterdir())["restores"] >= 3
    with Engine(model, blocks=10) as engine:
        for tokens in prompts:
            assert engine.generate(tokens + expected(tokens, 150)) == 5 * BLOCK
    assert messages() == []


@overlapped
def test_a_request_aborted_during_its_load_frees_its_blocks(model, overlap):
    warm(model)
    with Engine(model, overlap=overlap) as engine:
        request = engine.submit(PROMPT, 10)
        engine.step()
        assert request.status.name == "WAITING_FOR_REMOTE_KVS"
        engine.core.abort_requests([request.request_id])
        engine.run()
        assert engine.scheduler.kv_cache_manager.usage == 0


def test_two_ranks_restore_what_both_hold(model, stores, messages):
    settings = {"tensor_parallel_size": 2}
    warm(model, **settings)
    with Engine(model, **settings) as engine:
        assert engine.generate(PROMPT) == 5 * BLOCK
    _, second = sorted(stores.iterdir())
    remove(second, block_names(second)[3])
    for restored in 3, 5:
        with Engine(model, **settings) as engine:
            assert engine.generate(PROMPT) == restored * BLOCK
        assert [counters(store)["restores"] for store in stores.iterdir()] == [restored] * 2
    assert messages() == []


@overlapped
@pytest.mark.parametrize("index", [0, 2])
def test_a_load_that_fails_on_one_rank_is_recomputed(model, stores, messages, overlap, index):
    settings = {"tensor_parallel_size": 2, "overlap": overlap}
    warm(model, **settings)
    damage_block(max(stores.iterdir()), index)
    with Engine(model, **settings) as engine:
        engine.submit(PROMPT, 40)
        engine.submit(PROMPT + [9], 40)  # which must not share a block that failed
        engine.run()
        assert engine.workers[0].computed_tokens <= 2 * (len(PROMPT) + 40 - index * BLOCK)
    (message,) = messages()
    assert message.startswith("recomputing what is damaged")
    with Engine(model, **settings) as engine:
        assert engine.generate(PROMPT) == 5 * BLOCK
    assert messages() == []


def test_a_rank_without_a_store_stops_all(model, stores, messages):
    warm(model, tensor_parallel_size=2)
    max(stores.iterdir()).write_text("something else")
    with Engine(model, tensor_parallel_size=2) as engine:
        assert engine.generate(PROMPT, 40) == 0
    (message,) = messages()
    assert str(max(stores.iterdir())) in message
    assert max(stores.iterdir()).read_text() == "something else"


def test_salts_keep_tenants_apart_and_one_can_be_removed(model, stores):
    with Engine(model) as engine:
        for meaning, salt in enumerate([None, "alice", "bob"]):
            assert engine.generate(PROMPT, cache_salt=salt, meaning=meaning) == 0
    (store,) = stores.iterdir()
    scope = f"/{hashlib.sha256(b'bob').hexdigest()[:12]}/"
    remove(store, *(name for name in block_names(store) if scope in name))
    with Engine(model) as engine:
        assert engine.generate(PROMPT, cache_salt="bob", meaning=2) == 0
        assert engine.generate(PROMPT, cache_salt="alice", meaning=1) == 5 * BLOCK


def image(identifier, offset=2 * BLOCK + 3):
    return [MultiModalFeatureSpec(None, "image", identifier, PlaceholderRange(offset, 40))]


def test_media_are_part_of_a_blocks_name(model):
    def names(media):
        with Engine(model) as engine:
            chain = Chain(engine.submit(PROMPT, 1, mm_features=media), BLOCK, "base")
        chain.extend(5)
        return chain.names

    cat = names(image("ca" * 32))
    assert cat == names(image("ca" * 32))
    for other in [], image("d0" * 32), image("ca" * 32, offset=2 * BLOCK + 4):
        assert [a == b for a, b in zip(cat, names(other), strict=True)] == [1, 1, 0, 0, 0]
    assert names(image("renderer0-mm-1-image-0")) == cat[:2]


def test_an_adapter_is_known_by_its_contents(model, tmp_path, messages):
    write_adapter(tmp_path / "old", seed=1)
    with Engine(model, enable_lora=True) as engine:
        lora = LoRARequest("a", 1, str(tmp_path / "old"))
        engine.generate(PROMPT, lora_request=lora, meaning=1)
    (tmp_path / "old").rename(tmp_path / "new")
    with Engine(model, enable_lora=True) as engine:
        lora = LoRARequest("b", 2, str(tmp_path / "new"))
        assert engine.generate(PROMPT, lora_request=lora, meaning=1) == 5 * BLOCK
        assert messages() == []
        assert engine.generate(PROMPT) == 0


def test_an_adapter_that_is_replaced_while_serving_is_left_out(model, tmp_path, stores, messages):
    lora = LoRARequest("a", 1, str(write_adapter(tmp_path, seed=1)))
    with Engine(model, enable_lora=True) as engine:
        engine.generate(PROMPT, lora_request=lora, meaning=1)
        write_adapter(tmp_path, seed=2)
        for seed in 1, 2:
            engine.generate(prompt(100, seed), 100, lora_request=lora, meaning=2)
    (message,) = messages()
    assert "has been written since vLLM started" in message
    assert len(block_names(*stores.iterdir())) == 5


def test_two_adapters_with_one_number_are_left_out(model, tmp_path, stores, messages):
    first, second = (str(write_adapter(tmp_path / str(seed), seed)) for seed in (1, 2))
    with Engine(model, enable_lora=True) as engine:
        for path in first, second:  # a worker would go on with the first
            engine.generate(PROMPT, lora_request=LoRARequest("a", 1, path), meaning=1)
    (message,) = messages()
    assert "shares its lora_int_id" in message
    assert len(block_names(*stores.iterdir())) == 5


def test_the_longest_context_is_part_of_the_identity(model):
    """LongRoPE picks its factors by it."""
    warm(model)
    with Engine(model, blocks=12) as engine:
        assert engine.core.vllm_config.model_config.max_model_len == 11 * BLOCK
        assert engine.generate(PROMPT) == 0


def test_a_long_request_outlives_the_short_ones_that_fill_the_store(model, stores, monkeypatch):
    monkeypatch.setenv("CONCORDIA_SIZE", "2M")
    with Engine(model, dtype="float32") as engine:
        long = engine.submit(PROMPT, 300)
        for seed in range(1, 50):
            short = engine.submit(prompt(4 * BLOCK + 1, seed), 4)
            engine.run(until=short.is_finished)
        assert not long.is_finished()
    assert counters(*stores.iterdir())["evicted"] > 100
    with Engine(model, dtype="float32") as engine:
        assert engine.generate(long.all_token_ids) >= long.num_tokens - BLOCK


def test_blocks_that_found_no_room_are_saved_later(model, stores, monkeypatch, messages):
    monkeypatch.setenv("CONCORDIA_SIZE", "2M")
    monkeypatch.setenv("CONCORDIA_HOLD_MS", "600000")
    with Engine(model, dtype="float32") as engine:
        engine.generate(prompt(BLOCK + 1, seed=1))
        (store,) = stores.iterdir()
        with concordia.Store(store, read_only=True):  # no room is reclaimed under a reader
            for seed in range(2, 22):
                engine.generate(prompt(4 * BLOCK + 1, seed), 3)
            request = engine.submit(PROMPT, 300)
            engine.run(until=lambda: request.num_output_tokens == 10)
            assert counters(store)["refused_full"] >= 10
        engine.run()
    (message,) = messages()
    assert message.startswith("a step was not checkpointed: ")
    with Engine(model, dtype="float32") as engine:
        assert engine.generate(request.all_token_ids) == 14 * BLOCK


def test_a_model_from_the_hub_is_found_in_its_cache(model, tmp_path, messages):
    commit = "c0" * 20
    shutil.copytree(model, tmp_path / "models--someone--tiny/snapshots" / commit)

    def name_the_hub(config):
        config.model_config.model, config.model_config.revision = "someone/tiny", commit

    warm(model)
    with Engine(model, edit=name_the_hub, download_dir=str(tmp_path)) as engine:
        assert engine.generate(PROMPT) == 5 * BLOCK
    assert messages() == []


def test_state_that_keeps_killing_the_server_is_given_up(model, messages):
    warm(model)
    for _ in range(3):
        with Engine(model) as engine:
            assert engine.generate(PROMPT[: BLOCK + 1]) == BLOCK  # a restore that is survived
            request = engine.submit(PROMPT, 1)
            engine.step()
            assert request.num_computed_tokens == 5 * BLOCK
            die(engine)
    assert messages() == []
    warm(model)
    (message,) = messages()
    assert message.startswith("starting cold: vLLM died 3 times in a row")


def test_deaths_after_a_restore_has_proved_itself_do_not_count(model):
    warm(model)
    for _ in range(5):
        with Engine(model) as engine:
            assert engine.generate(PROMPT) == 5 * BLOCK
            die(engine)


def die(engine):
    """Lets go of the stores as a killed process does, with no last word."""
    for worker in engine.workers:
        worker.connector._rank._store.close()


@pytest.mark.parametrize("seed", range(6))
def test_random_traffic_through_restarts(model, monkeypatch, stores, seed):
    """Shared prefixes, a tight pool, a store that overflows, aborts, and two ranks."""
    monkeypatch.setenv("CONCORDIA_SIZE", "1M")
    luck = random.Random(seed)
    history = [prompt(50, each) for each in range(3)]
    restored_bytes = 0
    for _ in range(3):
        with Engine(
            model,
            blocks=15,
            overlap=seed % 2 == 1,
            speculative_config=DRAFTS if seed % 3 == 0 else None,
            max_num_batched_tokens=100,
            max_num_seqs=6,
            tensor_parallel_size=2,
        ) as engine:
            for _ in range(25):
                tokens = luck.choice(history[-12:])[: luck.randrange(30, 250)]
                tokens += prompt(luck.randrange(40), luck.random())
                request = engine.submit(tokens, luck.randrange(1, 80))
                history.append(tokens + expected(tokens, request.max_tokens))
                for _ in range(luck.randrange(12)):
                    engine.step()
                if luck.random() < 0.1:
                    engine.core.abort_requests([luck.choice(engine.requests)[0].request_id])
            engine.run()
            assert engine.scheduler.kv_cache_manager.usage == 0
            assert not engine.scheduler.connector._stopped
        restored_bytes += counters(max(stores.iterdir()))["restored_bytes"]
    assert restored_bytes > 0
