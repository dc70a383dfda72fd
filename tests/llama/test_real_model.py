"""SmolLM2 on a stock server. TEST_LLAMA_OPTIONS replaces the options that make it quick."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from concordia.client import llama_completion
from llama_server import FLOAT32_CACHE, MOST_LOST, REAL_MODEL, long_prompt

OPTIONS = os.environ.get("TEST_LLAMA_OPTIONS", " ".join(FLOAT32_CACHE)).split()


@pytest.fixture
def model(gguf_files):
    if not REAL_MODEL.exists():
        pytest.skip("build/llama lacks the model, which `make test` fetches")
    return REAL_MODEL


def test_a_long_generation_resumes_with_the_same_text(start):
    server, plain = start(*OPTIONS, size="256M"), start(*OPTIONS, store=None)
    tokens, received = long_prompt(plain), []
    assert len(tokens) >= 2000
    completion = llama_completion(server.url, tokens, n_predict=240, temperature=0, ignore_eos=True)
    with ThreadPoolExecutor() as pool:
        undisturbed = pool.submit(plain.complete, tokens, 240)
        for token in completion:
            received.append(token.id)
            if len(received) == 205:
                server.kill()
    assert received == undisturbed.result()["tokens"]
    assert len(set(received[205:])) > 10
    assert completion.resumes == 1
    timings = completion.last_event["timings"]
    total = timings["cache_n"] + timings["prompt_n"]
    print(f"{len(tokens)} + {total - len(tokens)} tokens, cache_n {timings['cache_n']}")
    assert total >= len(tokens) + 205
    assert timings["cache_n"] >= total - MOST_LOST
