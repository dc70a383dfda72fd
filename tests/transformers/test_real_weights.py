"""SmolLM2-135M-Instruct, as published."""

import json
import subprocess
from pathlib import Path

import peft
import pytest
import torch
from concordia.transformers import Training, resumable
from lives import Life, Story, die, digest, note
from transformers import AutoModelForCausalLM, AutoTokenizer, TextIteratorStreamer

FOLDER = Path(__file__).parents[2] / "build/models/SmolLM2-135M-Instruct"
pytestmark = pytest.mark.skipif(
    not FOLDER.exists(), reason="the model is missing; tools/fetch/model.sh fetches it"
)


@pytest.fixture(scope="module")
def model():
    return AutoModelForCausalLM.from_pretrained(FOLDER, dtype="float32")


@pytest.fixture(scope="module")
def tokenizer():
    return AutoTokenizer.from_pretrained(FOLDER, padding_side="left")


@pytest.fixture(autouse=True)
def room(store, monkeypatch):
    monkeypatch.setenv("CONCORDIA_SIZE", "64M")


def chats(tokenizer, *questions):
    talks = [[{"role": "user", "content": question}] for question in questions]
    return dict(
        tokenizer.apply_chat_template(
            talks, add_generation_prompt=True, padding=True, return_tensors="pt"
        )
    )


def test_a_greedy_batch_with_an_early_finisher(model, tokenizer):
    inputs = chats(
        tokenizer, "What is the capital of France?", "Tell me a long story, please, now."
    )
    story = Story(lambda: model, lambda: inputs | {"max_new_tokens": 14})
    tokens = torch.tensor(story.check_resumes(11)["token"]).T
    assert "Paris" in tokenizer.decode(tokens[0])
    assert tokenizer.eos_token_id in tokens[0, :11] and tokenizer.eos_token_id not in tokens[1]


def test_sampling_with_a_static_cache_logs_little_but_the_token(model, tokenizer, store, ckptctl):
    settings = {"do_sample": True, "min_new_tokens": 12, "max_new_tokens": 12}
    inputs = tokenizer("Once upon a time", return_tensors="pt")
    story = Story(lambda: model, lambda: {**inputs, **settings, "cache_implementation": "static"})
    story.check_resumes(2)
    status = json.loads(subprocess.check_output([ckptctl, "status", "--json", store]))
    each = status["counters"]["written_bytes"] / 9  # of ten tokens, the last needs no KV
    assert each == pytest.approx(30 * 2 * 3 * 64 * 4 + torch.get_rng_state().numel(), rel=0.1)


def test_a_stop_string_that_spans_the_kill_and_a_streamer_of_text(model, tokenizer):
    def program(kill_at=None):
        streamer = TextIteratorStreamer(tokenizer, skip_prompt=True)
        put = streamer.put

        def put_then_die(tokens):
            put(tokens)
            if kill_at and tokens.flatten().tolist() == tokenizer.encode(kill_at):
                die()

        streamer.put = put_then_die
        inputs = tokenizer("Monday, Tuesday, Wednesday,", return_tensors="pt")
        stop = {"stop_strings": "Friday, Saturday", "tokenizer": tokenizer, "max_new_tokens": 20}
        output = resumable(model, "count")(**inputs, **stop, streamer=streamer)
        note("text", ["".join(streamer), tokenizer.decode(output[0])])

    assert Life(lambda: program(" Friday")).was_killed
    whole = "Monday, Tuesday, Wednesday, Thursday, Friday, Saturday"
    assert Life(program)["text"] == [[", Saturday", whole]]


def test_a_lora_adapter_in_training(model, tokenizer):
    def program(kill_at=None, seed=1, protected=True):
        torch.manual_seed(seed)
        tuned = peft.get_peft_model(model, peft.LoraConfig(lora_dropout=0.1)).train()
        optimizer = torch.optim.AdamW(tuned.parameters(), lr=1e-3)
        training = protected and Training(tuned, "tutor", optimizer)
        for step in range(training.step if protected else 0, 4):
            tokens = tokenizer(f"The password is {step}.", return_tensors="pt").input_ids
            tuned(input_ids=tokens, labels=tokens).loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            if step == kill_at:
                die()
            if protected:
                training.commit()
            note("weights", digest(*peft.get_peft_model_state_dict(tuned).values()))

    stock = Life(lambda: program(protected=False))["weights"]
    first, second = Life(lambda: program(kill_at=2)), Life(lambda: program(seed=2))
    assert (first["weights"], second["weights"]) == (stock[:2], stock[2:])
    assert len(set(stock)) == 4
