"""Whatever the server does to its slots, what comes back is what was there."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from llama_server import (
    BROKEN,
    MOST_LOST,
    assert_cold,
    assert_resumes,
    assert_same_odds,
    ckptctl,
    distance,
    prompt,
    wait_for,
)

SHARED, APART = ["--parallel", 3, "--kv-unified"], ["--parallel", 3]
NO_PROMPT_CACHE = ["--cache-ram", 0]
TRANSPOSED = ["--flash-attn", "off"]
CACHES = pytest.mark.parametrize(
    "cache",
    [SHARED, APART, SHARED + TRANSPOSED, APART + TRANSPOSED],
    ids=["shared", "apart", "shared-transposed", "apart-transposed"],
)


def objects(store):
    return json.loads(ckptctl("ls", "--json", store))["objects"]


def saved(server, folder, slot):
    server.ask(f"/slots/{slot}?action=save", {"filename": "saved"})
    return (folder / "saved").read_bytes()


def test_one_wrong_token_would_be_noticed(reference):
    tokens = prompt(1, 120)
    wrong = tokens[:50] + [2] + tokens[51:]
    assert distance(reference.examine(tokens)[1], reference.examine(wrong)[1]) > 0.05


@pytest.mark.parametrize(
    "options",
    [
        [],
        APART,
        APART + TRANSPOSED,
        ["--parallel", 1, *TRANSPOSED, "--no-warmup"],
        ["--cache-type-k", "q8_0", "--cache-type-v", "q4_0", "--flash-attn", "on"],
        [*APART, "--cache-type-k", "f32", "--cache-type-v", "bf16", "--batch-size", 32],
    ],
    ids=["default", "apart", "apart-transposed", "single", "quantised", "mixed"],
)
def test_a_slot_comes_back_byte_for_byte(start, tmp_path, options):
    options = [*options, "--slot-save-path", tmp_path]
    slot = 0 if "--no-warmup" in options else 1
    server = start(*options)
    tokens = server.converse(prompt(1, 100), 21, id_slot=slot)
    before = saved(server, tmp_path, slot)
    server.stop()
    server = start(*options)
    assert server.messages() == ["restored 120 tokens to 1 of llama-server's slots"]
    assert saved(server, tmp_path, slot) == before
    assert server.examine(tokens)[0] == 120


@CACHES
def test_several_slots_survive_a_kill_while_all_generate(start, reference, cache):
    server = start(*cache, "--ctx-size", 8192)
    talks = [prompt(seed, 60 + 7 * seed) for seed in range(3)]

    def listen(tokens):
        with contextlib.suppress(*BROKEN):
            for token in server.stream(list(tokens), 2500):
                tokens.append(token)

    with ThreadPoolExecutor(3) as pool:
        for tokens in talks:
            pool.submit(listen, tokens)
        wait_for(lambda: min(map(len, talks)) > 150, "tokens")
        server.kill()
    server.wait()
    assert "to 3 of llama-server's slots" in server.messages()[-1]
    for tokens in talks:
        assert_resumes(server, reference, tokens)


@pytest.mark.parametrize("cache", [SHARED, APART], ids=["shared", "apart"])
def test_a_reused_slot_holds_its_last_conversation(start, reference, store, cache):
    server = start(*cache, *NO_PROMPT_CACHE)
    first = server.converse(prompt(1, 100), id_slot=2)
    branch = server.converse(first[:70] + prompt(2, 30), id_slot=2)
    assert_resumes(server.crash(), reference, branch)

    unrelated = server.converse(prompt(3, 90), id_slot=2)
    server.crash()
    assert len(objects(store)) == 1
    assert_resumes(server, reference, unrelated)
    assert_cold(server, reference, branch)


def test_conversations_in_the_prompt_cache_come_back_too(start, reference):
    server = start()
    talks = [server.converse(prompt(seed, 100)) for seed in range(6)]
    server.crash()
    assert "to 4 of llama-server's slots" in server.messages()[-1]
    for tokens in talks[2:]:
        assert_resumes(server, reference, tokens)


@pytest.mark.parametrize("slots", [[], ["--parallel", 1]], ids=["four", "one"])
def test_taking_turns_logs_each_token_once(start, reference, gguf_files, slots):
    server = start(*slots)
    talks = [prompt(1, 200), prompt(2, 200)]
    for _ in range(3):
        talks = [server.converse(tokens) for tokens in talks]
    server.settle()
    assert server.counters()["payload_bytes"] < 1.1 * gguf_files.TINY_KV_BYTES * 2 * 260
    server.crash()
    for tokens in talks[1:] if slots else talks:
        assert_resumes(server, reference, tokens)


def test_a_conversation_that_left_the_store_while_parked_is_logged_again(start, reference, store):
    server = start("--parallel", 1)
    talks = [server.converse(prompt(seed, 60), 2) for seed in range(20)]
    assert len(objects(store)) == 17
    tokens = server.converse(talks[0])
    assert_resumes(server.crash(), reference, tokens)


def test_branching_off_a_parked_conversation_keeps_both(start, reference):
    server = start("--parallel", 2)
    trunk = server.converse(prompt(1, 200))
    branch = server.converse(trunk[:40] + prompt(2, 60))
    server.crash()
    assert_resumes(server, reference, trunk)
    assert_resumes(server, reference, branch)


def test_an_erased_slot_leaves_the_store(start, reference, store):
    server = start()
    tokens = server.converse(prompt(1, 100), id_slot=0)
    server.crash().ask("/slots/0?action=erase", {})
    server.settle()
    assert objects(store) == []
    assert_cold(server.crash(), reference, tokens)


@CACHES
def test_a_context_shift_is_followed(start, cache):
    options = [*cache, "--ctx-size", 256 if "--kv-unified" in cache else 768, "--context-shift"]
    server, twin = start(*options), start(*options, store=None)
    tokens = server.converse(prompt(1, 200), 100, n_keep=20, n_discard=90)
    assert twin.converse(tokens[:200], 100, n_keep=20, n_discard=90) == tokens
    shifted = tokens[:20] + tokens[110:]

    reused, odds = server.crash().examine(shifted)
    assert len(shifted) - MOST_LOST <= reused < len(shifted)
    assert_same_odds(odds, twin.examine(shifted)[1])
    assert distance(odds, twin.examine(shifted, cache_prompt=False)[1]) > 0.05


def test_chunks_moved_by_cache_reuse_are_followed(start):
    server, twin = start("--cache-reuse", 16), start("--cache-reuse", 16, store=None)
    tokens = prompt(1, 200)
    spliced = tokens[:30] + tokens[50:110] + tokens[130:190] + prompt(2, 20)
    for each in server, twin:
        each.complete(tokens)
        assert each.examine(spliced)[0] == 150
    reused, odds = server.crash().examine(spliced)
    assert reused == 169
    assert_same_odds(odds, twin.examine(spliced)[1])


@pytest.mark.parametrize("cache", [SHARED, APART], ids=["shared", "apart"])
def test_several_completions_of_one_prompt_are_each_followed(start, reference, cache):
    server = start(*cache, *NO_PROMPT_CACHE)
    body = {"prompt": prompt(1, 80), "n_cmpl": 2, "n_predict": 2000, "temperature": 2}
    talks = [prompt(1, 80), prompt(1, 80)]
    with server.open("/completion", body | {"stream": True, "ignore_eos": True}) as answer:
        for event in (json.loads(line[6:]) for line in answer if line.startswith(b"data: ")):
            talks[event["index"]] += event["tokens"]
            if min(map(len, talks)) > 150:
                server.kill()
                break
    assert talks[0][:150] != talks[1][:150]
    for tokens in talks:
        assert_resumes(server.wait(), reference, tokens)


def test_rejected_draft_tokens_do_no_harm(start, reference, gguf_files, tmp_path):
    draft = gguf_files.write_tiny(tmp_path / "draft.gguf", seed=2)
    server = start(
        *["--model-draft", draft, "--spec-type", "draft-simple", "--spec-draft-p-min", 0],
        *["--threads-draft", 1, "--no-warmup"],
    )
    answer = server.complete(prompt(1, 100), 60)
    assert answer["timings"]["draft_n"] > answer["timings"]["draft_n_accepted"]
    tokens = prompt(1, 100) + answer["tokens"]
    assert_resumes(server.crash(), reference, tokens)
    assert len(server.converse(tokens)) == 180


def test_a_smaller_server_takes_what_fits(start, reference):
    server = start(*APART)
    tokens = server.converse(prompt(1, 400), id_slot=2)
    server.stop()
    server = start("--parallel", 1, "--ctx-size", 256)
    assert server.messages() == ["restored 255 tokens to 1 of llama-server's slots"]
    tokens = server.converse(tokens[:200] + prompt(2, 10))
    assert_resumes(server.crash(), reference, tokens)


def test_a_batch_that_the_server_cannot_decode_is_not_logged(start, reference):
    server = start(*SHARED, *NO_PROMPT_CACHE, "--ctx-size", 256)
    server.converse(prompt(1, 200), id_slot=0)
    tokens = server.converse(prompt(2, 200), id_slot=1)
    wait_for(lambda: "failed to find free space" in server.output(), "the server's log")
    assert_resumes(server.crash(), reference, tokens)


def test_a_users_own_slot_file_still_loads(start, reference, tmp_path):
    server = start("--slot-save-path", tmp_path)
    tokens = server.converse(prompt(1, 100), id_slot=0)
    server.ask("/slots/0?action=save", {"filename": "concordia"})
    other = server.converse(prompt(2, 100), id_slot=0)
    server.ask("/slots/0?action=restore", {"filename": "concordia"})
    assert_resumes(server, reference, tokens + prompt(3, 20), most_lost=21)
    assert_cold(server.crash(), reference, other)


def test_logging_goes_on_after_a_sleep(start, reference):
    server = start("--sleep-idle-seconds", 1)
    before = server.converse(prompt(1, 100))
    wait_for(lambda: "is entering sleeping" in server.output(), "the server to sleep")
    after = server.converse(prompt(2, 100))
    server.stop()
    server = start()
    assert_resumes(server, reference, before)
    assert_resumes(server, reference, after)
