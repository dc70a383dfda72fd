"""State that does not fit, or cannot be had, gives the right output and one message."""

import shutil
import subprocess

import pytest
import tiny
import torch
from concordia import Store
from concordia.transformers import resumable
from lives import Life, Story, Streamer, damage, note, objects, watch
from tiny import request

SAMPLING = request(do_sample=True)
STORY = Story(tiny.llama, SAMPLING)
LOG, KV = "generate/story/1.log", "generate/story/1.kv0"


def changed(make, change):
    def model():
        made = make()
        with torch.no_grad():
            change(made)
        return made

    return model


def nudge(model):
    model.get_output_embeddings().weight[40, 8] += 1e-3  # not among the samples


def two_adapters():
    model = tiny.with_lora()
    model.add_adapter("other", model.peft_config["default"])
    return model.eval()


def rescale(model):
    model.model.model.layers[0].self_attn.k_proj.set_scale("default", 0.5)


def under_autocast():
    torch.autocast("cpu", torch.bfloat16).__enter__()
    return tiny.llama()


OTHER_MODELS = {
    "another seed": (tiny.llama, lambda: tiny.llama(seed=1), "other weights"),
    "one element": (tiny.llama, changed(tiny.llama, nudge), "other weights"),
    "bfloat16": (tiny.llama, lambda: tiny.llama().bfloat16(), "another dtype"),
    "autocast": (tiny.llama, under_autocast, "another dtype"),
    "a norm's epsilon": (tiny.llama, lambda: tiny.llama(rms_norm_eps=0.1), "configuration"),
    "no adapter": (tiny.with_lora, tiny.llama, "another adapter"),
    "adapter's weights": (tiny.with_lora, lambda: tiny.with_lora(seed=1), "another adapter"),
    "adapter's alpha": (tiny.with_lora, lambda: tiny.with_lora(lora_alpha=2), "another adapter"),
    "adapter's scale": (tiny.with_lora, changed(tiny.with_lora, rescale), "another adapter"),
    "adapter disabled": (
        tiny.with_lora,
        changed(tiny.with_lora, lambda model: model.disable_adapter_layers()),
        "another adapter",
    ),
    "adapter merged": (
        tiny.with_lora,
        changed(tiny.with_lora, lambda model: model.merge_adapter()),
        "another adapter",
    ),
    "adapter switched": (
        two_adapters,
        changed(two_adapters, lambda model: model.set_adapter("other")),
        "another adapter",
    ),
    "adapter's base": (tiny.with_lora, lambda: tiny.with_lora(tiny.llama(seed=1)), "other weights"),
}


@pytest.mark.parametrize("case", OTHER_MODELS)
def test_models_a_b_a(case):
    a, b, cause = OTHER_MODELS[case]
    story = Story(a, SAMPLING)
    assert story.run(kill_after=6).was_killed
    Story(b, SAMPLING).check_starts_cold("starting 'story' cold", cause)
    life = story.run()
    assert (life["logits"], life.messages) == (story.stock()["logits"][6:], [])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"input_ids": torch.tensor([[5, 17, 31, 9]])}, "another prompt"),
        ({"attention_mask": torch.tensor([[0, 1, 1, 1]])}, "another prompt"),
        ({"position_ids": torch.tensor([[2, 4, 6, 8]])}, "another prompt"),
        ({"temperature": 0.5}, "other generation settings"),
        ({"do_sample": False}, "other generation settings"),
        ({"max_new_tokens": 4}, "other generation settings"),
        ({"cache_implementation": "static"}, "other generation settings"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_another_request(change, cause, store):
    assert STORY.run(kill_after=6).was_killed
    Story(tiny.llama, lambda: SAMPLING() | change).check_starts_cold("'story' cold", cause)
    assert objects(store) == {}


def test_another_resume_key():
    def keep(tokens, scores):
        return scores

    story = Story(tiny.llama, request(logits_processor=[keep]))
    keep.resume_key = "1"
    assert story.run(kill_after=6).was_killed
    keep.resume_key = "2"
    story.check_starts_cold("other generation settings")


def test_other_contents_of_the_callers_cache():
    def after(prefix):
        with torch.no_grad():
            return request(cache=tiny.llama()(torch.tensor([prefix])).cache)()

    assert Story(tiny.llama, lambda: after([5, 17])).run(kill_after=6).was_killed
    Story(tiny.llama, lambda: after([5, 18])).check_starts_cold("another prompt")


@pytest.mark.parametrize(
    "change",
    [nudge, lambda model: model.get_output_embeddings().weight.data.mul_(2)],
    ids=["counted by PyTorch", "through .data"],
)
def test_weights_that_change_between_two_calls(change):
    def program():
        model = tiny.llama()
        resumable(model, "warm-up")(**SAMPLING())
        Story(changed(lambda: model, change), SAMPLING).program(kill_after=6)

    assert Life(program).was_killed
    STORY.check_starts_cold("other weights")


def test_a_model_resumes_wherever_it_is_loaded_from(tmp_path):
    tiny.llama().save_pretrained(tmp_path / "here")
    shutil.copytree(tmp_path / "here", tmp_path / "there")
    here, there = (
        Story(lambda place=place: tiny.LlamaForCausalLM.from_pretrained(place), SAMPLING)
        for place in tmp_path.iterdir()
    )
    assert here.run(kill_after=6).was_killed
    assert there.run()["logits"] == here.stock()["logits"][6:]


@pytest.mark.parametrize("name", [LOG, KV])
def test_a_damaged_object(name, store):
    assert STORY.run(kill_after=6).was_killed
    damage(store, name)
    STORY.check_starts_cold("starting 'story' cold", "damaged")
    STORY.check_resumes(3)


def test_a_damaged_journal(store):
    assert STORY.run(kill_after=6).was_killed
    content = store.read_bytes()
    store.write_bytes(content.replace(KV.encode(), KV.upper().encode()))
    STORY.check_starts_cold("starting cold, in a new store", "damaged")
    STORY.check_resumes(3)


def test_a_store_that_was_cut_short(store):
    assert STORY.run(kill_after=6).was_killed
    with store.open("r+b") as file:
        file.truncate(1 << 20)
    STORY.check_starts_cold("starting cold, in a new store")


def test_a_cache_that_is_gone(store, ckptctl):
    assert STORY.run(kill_after=6).was_killed
    subprocess.run([ckptctl, "rm", store, KV], check=True)
    STORY.check_starts_cold("starting 'story' cold", "evicted")


def wide():
    """16 KiB a token."""
    return tiny.llama(head_dim=256, num_key_value_heads=4)


@pytest.mark.parametrize(("prompt", "new"), [(90, 4), (4, 90)], ids=["prompt", "later"])
def test_a_full_store(prompt, new, store, monkeypatch):
    monkeypatch.setenv("CONCORDIA_SIZE", "1M")
    story = Story(wide, request([list(range(1, prompt + 1))], max_new_tokens=new, do_sample=True))
    (message,) = story.run(kill_after=new - 1).messages
    assert "the store is full" in message and objects(store) == {}
    story.check_starts_cold("the store is full")
    Story(wide, SAMPLING).check_resumes(3)


def test_a_full_store_is_fatal_if_strict(monkeypatch):
    monkeypatch.setenv("CONCORDIA_SIZE", "1M")
    story = Story(wide, request([list(range(1, 91))]))
    life = story.run(environment={"CONCORDIA_STRICT": "1"}, may_raise=True)
    assert life.status == 1 and "the store is full" in life.errors and not life["token"]


def test_idle_generations_make_room(store, monkeypatch):
    monkeypatch.setenv("CONCORDIA_SIZE", "4M")
    for first, length in enumerate([40] * 5 + [130], 1):
        story = Story(wide, request([[first] * length]), name=f"story {first}")
        assert story.run(kill_after=3).was_killed
    assert "generate/story 1/1.kv0" not in objects(store)
    assert story.run()["logits"] == story.stock()["logits"][3:]


def test_a_store_with_another_writer(store):
    with Store(store, identity="concordia.transformers 1"):
        STORY.check_starts_cold("running unprotected", "writer")


def test_a_store_of_another_kind_is_left_alone(store):
    with Store(store, identity="something else") as other:
        other.write("precious", b"data")
        other.commit(1).wait()
    STORY.check_starts_cold("running unprotected", "a store of its own")
    assert objects(store) == {"precious": 4}


def test_trouble_is_mentioned_once_however_many_calls_meet_it(monkeypatch, store):
    def program():
        model = wide()
        model.generate = resumable(model, "story")
        for _ in range(3):
            note("output", model.generate(**request([[7] * 90], max_new_tokens=2)()).tolist())

    monkeypatch.setenv("CONCORDIA_SIZE", "1M")
    for path in store, store.parent / "no folder" / "store":
        life = Life(program, CONCORDIA_STORE=str(path))
        assert len(life["output"]) == 3 and len(life.messages) == 1


def test_state_that_kills_the_program_is_given_up():
    assert STORY.run(kill_after=6).was_killed
    for _ in range(3):
        life = STORY.run(kill_after=0)
        assert life.was_killed and not life.messages
    STORY.check_starts_cold("starting 'story' cold", "3 times in a row")


def test_progress_between_deaths_is_not_held_against_the_state():
    STORY.check_resumes(2, 0, 0, 1, 0, 0, 1, 0, 0)


def test_a_model_that_never_stops_changing_needs_one_store(store):
    def program():
        model = tiny.with_lora()
        watch(model, fail_after=5 * 14 + 3)
        model.generate = resumable(model, "story")
        while True:
            model.generate(**SAMPLING(), streamer=Streamer())
            with torch.no_grad():
                nudge(model)

    life = Life(program)
    assert life.was_killed and not life.messages and list(store.parent.iterdir()) == [store]
