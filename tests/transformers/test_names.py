"""Which call takes up which generation, and when one is forgotten."""

import subprocess
import sys

import pytest
import tiny
import torch
from concordia import InvalidError
from concordia.transformers import forget, resumable
from lives import Life, Story, Streamer, die, note, objects, watch
from tiny import request

STORY = Story(tiny.llama, request(do_sample=True))


def chat(kill_after=None, seed=1, protected=True):
    """Three turns that build on each other, then the same request twice."""
    model = tiny.llama()
    watch(model, kill_after)
    torch.manual_seed(seed)
    if protected:
        model.generate = resumable(model, "chat")
    tokens = torch.tensor(tiny.PROMPT)
    for turn in range(5):
        prompt = tokens if turn < 3 else torch.tensor(tiny.PROMPT)
        tokens = model.generate(prompt, do_sample=True, max_new_tokens=6, streamer=Streamer())
        note("output", tokens.tolist())


@pytest.mark.parametrize("kills", [(8, 7), (6, 6), (21, 5)])
def test_one_line_covers_every_call(kills):
    stock = Life(lambda: chat(protected=False))
    first, second = Life(lambda: chat(kills[0])), Life(lambda: chat(kills[1], seed=2))
    lives = [first, second, Life(lambda: chat(seed=3))]
    assert stock["output"][3] != stock["output"][4]
    assert lives[-1]["output"] == stock["output"]
    assert not any(life.messages for life in lives)
    for kind in "token", "logits":
        assert [each for life in lives for each in life[kind]] == stock[kind]


def test_after_a_clean_exit_the_next_run_starts_afresh(store):
    first = STORY.run()
    assert objects(store) == {}
    second = STORY.run(seed=2)
    assert second["token"] == STORY.run(seed=2, protected=False)["token"] != first["token"]
    assert not second.messages


def fail():
    raise RuntimeError("after generating")


@pytest.mark.parametrize("ending", [die, fail])
@pytest.mark.parametrize("returns_cache", [False, True])
def test_a_finished_generation_outlives_a_crash(ending, returns_cache, store):
    story = Story(tiny.mistral, request(do_sample=True, return_dict_in_generate=returns_cache))
    first = Life(lambda: (story.program(), ending()), may_raise=True)
    assert len(objects(store)) == 1 + returns_cache
    second = story.run(seed=2)
    for kind in "output", "random", "cache", "end":
        assert second[kind] == first[kind]
    assert second["token"] == second["width"] == second.messages == []


def test_an_exit_in_mid_generation_is_not_clean():
    def program():
        Story(tiny.llama, request(), name="earlier").program()
        STORY.program(kill_after=5, fault=sys.exit)

    Life(program, may_raise=True)
    assert Story(tiny.llama, request(), name="earlier").run()["width"] == []
    assert STORY.run()["logits"] == STORY.stock()["logits"][5:]


def test_a_greedy_resumption_leaves_the_programs_seed_alone():
    def program():
        Story(tiny.llama, request()).program(seed=9)
        note("drawn", torch.rand(1).item())

    assert Story(tiny.llama, request()).run(kill_after=5).was_killed
    assert Life(program)["drawn"] == [torch.rand(1, generator=torch.manual_seed(9)).item()]


def test_names_are_kept_apart_and_forgotten_alone(store):
    names = ["a", "a/1", "a/1.log", "A", " a", "-ä 会話 🙂", "é" * 100]
    for name in names:
        life = Story(tiny.llama, request(), name).run(kill_after=3)
        assert len(life["token"]) == 3 and not life.messages
    assert Life(lambda: (forget("a"), forget("never used"))).status == 0
    assert len(objects(store)) == 2 * (len(names) - 1)
    for name in names:
        assert len(Story(tiny.llama, request(), name).run()["token"]) == (14 if name == "a" else 11)


def test_forgetting_creates_no_store(store):
    Life(lambda: forget("story"))
    assert not store.exists()


@pytest.mark.parametrize("name", ["", "x" * 201, "é" * 101, "a\nb", "a\0b", "\ud800"], ids=ascii)
def test_a_bad_name_is_refused(name):
    with pytest.raises(InvalidError, match="1 to 200 bytes of printable text"):
        resumable(tiny.llama(), name)


def test_arguments_in_the_wrong_order_are_refused():
    with pytest.raises(TypeError, match="the name must be a str"):
        resumable("story", tiny.llama())


def test_a_file_that_is_no_store_is_left_alone(store):
    store.write_text("notes")
    life = STORY.run(may_raise=True)
    assert "InvalidError" in life.errors and "not a Concordia store" in life.errors
    assert store.read_text() == "notes"


def test_a_store_on_a_disk_can_be_named_and_sized(store, tmp_path, ckptctl):
    path = tmp_path / "a store"

    def program(kill_at=None):
        generate = resumable(tiny.llama(), "story", store=path, capacity=2 << 20)
        generate(torch.tensor(tiny.PROMPT), None, max_new_tokens=14, streamer=Streamer(kill_at))

    assert Life(lambda: program(kill_at=9)).was_killed
    assert path.stat().st_size == 2 << 20 and not store.exists()
    subprocess.run([ckptctl, "verify", path], check=True)
    assert len(Life(program)["token"]) == 5
