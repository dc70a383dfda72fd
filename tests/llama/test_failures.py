"""Kills at awkward moments, and stores that cannot be used. The server always answers, rightly."""

import contextlib
import json
import os
import random
import signal
import threading
import time

import pytest
from concordia.client import llama_completion
from llama_server import (
    BROKEN,
    FLOAT32_CACHE,
    assert_cold,
    assert_resumes,
    assert_same_odds,
    ckptctl,
    prompt,
    wait_for,
)

PROTECTED = "llama-server is protected, and has nothing to restore"


def resuming(server, tokens, count):
    return llama_completion(server.url, tokens, n_predict=count, temperature=0, ignore_eos=True)


@pytest.mark.parametrize("slots", [[], ["--parallel", 2]], ids=["shared", "apart"])
def test_a_drill_through_the_client_loses_and_repeats_no_token(start, store, slots):
    expected = start(*FLOAT32_CACHE, store=None).complete(prompt(1, 300), 1500)["tokens"]
    server, chance = start(*FLOAT32_CACHE, *slots), random.Random(1)
    places = set(chance.sample(range(1, 1200), 20))
    completion, received = resuming(server, prompt(1, 300), 1500), []
    for token in completion:
        received.append(token.id)
        if len(received) in places:
            server.kill()
            if chance.random() < 0.3:
                time.sleep(chance.uniform(0.1, 0.25))
                server.kill()
    assert received == expected
    assert completion.resumes >= 5
    timings = completion.last_event["timings"]
    assert timings["cache_n"] > 1000
    assert timings["prompt_n"] <= 16
    ckptctl("verify", store)


@pytest.mark.parametrize("seed", range(int(os.environ.get("TEST_ROUNDS", "1"))))
@pytest.mark.parametrize("slots", [[], ["--parallel", 2]], ids=["shared", "apart"])
def test_random_traffic_and_kills_in_a_small_store_never_change_an_answer(start, slots, seed):
    server = start(*FLOAT32_CACHE, *slots, "--ctx-size", 2048, size="1M")
    plain, chance = start(*FLOAT32_CACHE, store=None), random.Random(seed)
    talks = [prompt(0, 100)]

    def send(tokens, count):
        with contextlib.suppress(*BROKEN):
            talks.append(server.converse(tokens, count))

    for turn in range(1, 40):
        requests = []
        for _ in range(chance.randint(1, 3)):
            talk = chance.choice(talks[-8:])
            kept = chance.choice([0, chance.randrange(len(talk)), len(talk), len(talk)])
            tokens = talk[: min(kept, 350)] + prompt(chance.random(), chance.randint(1, 100))
            requests.append(threading.Thread(target=send, args=[tokens, chance.randint(1, 40)]))
            requests[-1].start()
        if turn % 3 == 0:
            time.sleep(chance.uniform(0, 0.05))
            server.kill()
        for request in requests:
            request.join()
        talk = chance.choice(talks[-4:])
        assert_same_odds(server.wait().examine(talk)[1], plain.examine(talk)[1], 1e-3)
    assert sum(message.startswith("restored") for message in server.messages()) > 6
    assert "unprotected" not in server.output()


@pytest.mark.parametrize("commit", [1, 2, 9])
def test_a_kill_inside_a_commit_keeps_the_one_before(start, reference, commit):
    server = start(env={"CONCORDIA_FAULT": f"kill-commit@{commit}"})
    tokens = prompt(1, 100)
    with contextlib.suppress(*BROKEN):
        for token in server.stream(list(tokens), 2000):
            tokens.append(token)
    wait_for(lambda: "died of signal 9" in server.output(), "the kill")
    server.stop()
    reused, odds = start().examine(tokens + prompt(2, 1))
    kept = 0 if commit == 1 else 100 + 8 * (commit - 2)
    assert min(kept, len(tokens)) <= reused <= kept  # some tokens may have died unsent
    assert_same_odds(odds, reference.examine(tokens + prompt(2, 1))[1])


def test_a_prompt_is_safe_by_the_time_it_is_answered(start, reference):
    server = start()
    for seed in range(3):
        tokens = server.converse(prompt(seed, 500), 1)
        server.kill()
        assert_resumes(server.wait(), reference, tokens)


def test_a_kill_inside_a_restore_loses_nothing(start, reference):
    server = start()
    tokens = server.converse(prompt(1, 100))
    server.stop()
    server = start(env={"CONCORDIA_FAULT": "kill-restore@2"}, wait=False)
    wait_for(lambda: "died of signal 9" in server.output(), "the kill")
    server.stop()
    assert_resumes(start(), reference, tokens, most_lost=1)


def test_a_state_that_keeps_crashing_the_server_is_given_up(start, reference, store):
    server = start()
    tokens = server.converse(prompt(1, 100))
    server.crash()
    for _ in range(3):
        pid = server.pid()
        os.kill(pid, signal.SIGUSR2)
        wait_for(lambda pid=pid: server.pid() != pid, "the server to die")
        server.wait()
    assert "will start cold: it has failed 3 times" in server.output()
    assert_cold(server, reference, tokens)


def flip(path, offset):
    with open(path, "r+b") as file:
        byte = os.pread(file.fileno(), 1, offset)
        os.pwrite(file.fileno(), bytes([byte[0] ^ 1]), offset)


def flip_in_object(store, offset):
    name = json.loads(ckptctl("ls", "--json", store))["objects"][0]["name"]
    part = ckptctl("dump", store, name, "--offset", offset, "--length", 32)
    flip(store, store.read_bytes().index(part))


@pytest.mark.parametrize(
    "damage",
    [
        lambda store: flip_in_object(store, 0),
        lambda store: flip_in_object(store, 200_000),
        lambda store: flip(store, 100),
        lambda store: os.truncate(store, 1 << 20),
    ],
    ids=["heading", "kv", "superblock", "cut-short"],
)
def test_a_damaged_store_starts_cold_and_protects_again(start, reference, store, damage):
    server = start()
    tokens = server.converse(prompt(1, 500))
    server.stop()
    damage(store)

    server = start()
    assert_cold(server, reference, tokens)
    [message] = server.messages()
    assert str(store) in message
    assert message.endswith("; what was damaged starts cold")
    assert_resumes(server.crash(), reference, tokens)
    assert server.messages()[1:] == ["restored 520 tokens to 1 of llama-server's slots"]


def test_a_full_store_says_so_once_and_keeps_a_prefix(start, reference):
    server = start("--cache-ram", 0, size="1M")
    tokens = server.converse(prompt(1, 2500), 200, id_slot=0)
    assert tokens[:2510] == reference.converse(prompt(1, 2500), 10)
    assert server.messages()[0] == PROTECTED
    [message] = server.messages()[1:]
    assert "the store is full" in message

    reused, odds = server.crash().examine(tokens)
    assert reused < 2000
    assert_same_odds(odds, reference.examine(tokens)[1])

    shorter = server.converse(prompt(2, 100), 1000, id_slot=0)
    assert_resumes(server.crash(), reference, shorter)


@pytest.mark.parametrize("options", [[], ["--rope-scale", 2]], ids=["same-model", "other-model"])
def test_a_store_that_was_left_full_protects_again(start, options):
    server = start(size="1M")
    server.converse(prompt(1, 1700), 400)
    server.stop()
    assert "the store is full" in server.messages()[-1]
    server = start(*options)
    tokens = server.converse(prompt(2, 300), 1000)
    assert_resumes(server.crash(), start(*options, store=None), tokens)


def test_parked_conversations_make_room_for_the_one_in_use(start, reference):
    server = start("--parallel", 1, size="2M")
    talks = [server.converse(prompt(seed, 600), 100) for seed in range(10)]
    tokens = server.converse(talks[0], 300)
    assert server.counters()["evicted"] > 0
    assert_resumes(server.crash(), reference, tokens)


def test_a_store_that_cannot_be_made_leaves_the_server_running(start, reference, store):
    server = start(store=store / "missing" / "store")
    assert_cold(server, reference, prompt(1, 100))
    [message] = server.messages()
    assert message.startswith("llama-server is unprotected: cannot create the store")


def test_a_file_that_is_no_store_is_left_alone(start, reference, store):
    store.write_bytes(b"precious" * 1000)
    store.chmod(0o600)
    server = start()
    assert_cold(server, reference, prompt(1, 100))
    assert server.messages() == [
        f"llama-server is unprotected: {store} is not a Concordia store, and is left as it is"
    ]
    assert store.read_bytes() == b"precious" * 1000


def test_another_programs_store_is_left_alone(start, store):
    import concordia

    concordia.Store(store, identity="another program", capacity=1 << 20).close()
    [message] = start().messages()
    assert "unprotected" in message
    assert json.loads(ckptctl("status", "--json", store))["identity"] == "another program"


def test_two_servers_that_are_given_one_store_both_resume(start, gguf_files, tmp_path):
    models = [gguf_files.write_tiny(tmp_path / f"{seed}.gguf", seed) for seed in range(2)]
    servers = [start(model=model) for model in models]
    talks = [server.converse(prompt(1, 100)) for server in servers]
    for server in servers:
        server.stop()
    for model, tokens in reversed(list(zip(models, talks, strict=True))):
        assert_resumes(start(model=model), start(model=model, store=None), tokens)


@pytest.mark.parametrize("in_folder", [False, True], ids=["file", "folder"])
def test_a_store_on_a_disk(start, reference, tmp_path, in_folder):
    server = start(store=tmp_path if in_folder else tmp_path / "store")
    tokens = server.converse(prompt(1, 100), 100)
    server.stop()
    assert_resumes(start(store=server.store), reference, tokens, most_lost=1)
