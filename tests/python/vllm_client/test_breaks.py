"""The client against the real vLLM. `make test-vllm` runs this with the connector's own tests,
whose settings let vLLM run on a CPU."""

import itertools
import json
import os
import signal
import socket
import subprocess
import urllib.request

import pytest
from concordia.client import ServerError, vllm_completion
from relay import Cut, Relay
from test_serve import ON_A_CPU, VLLM

COUNTING = "one, two, three, four, five, six,"
SPLIT_CHARACTERS = "🦜 鸚鵡, 🦜 鸚鵡, 🦜 鸚鵡,"  # each takes three tokens


@pytest.fixture(scope="module")
def server():
    with socket.create_server(("127.0.0.1", 0)) as trial:
        port = trial.getsockname()[1]
    command = [VLLM, "serve", os.environ["TEST_MODEL"], "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen([*command, *ON_A_CPU], start_new_session=True) as child:
        try:
            url = f"http://127.0.0.1:{port}"
            list(vllm_completion(url, "Hello", max_tokens=1))
            yield url
        finally:
            os.killpg(child.pid, signal.SIGKILL)


def undisturbed(server, prompt, **parameters):
    body = json.dumps({"prompt": prompt, "return_token_ids": True, **parameters}).encode()
    request = urllib.request.Request(
        f"{server}/v1/completions", body, {"Content-Type": "application/json"}
    )
    with urllib.request.urlopen(request) as response:
        [choice] = json.load(response)["choices"]
    return choice["token_ids"], choice["text"], choice["finish_reason"]


def assert_survives_breaks(server, prompt, events, **parameters):
    """Returns the paths that the client asked for."""
    with Relay(server) as relay:
        relay.cues["/v1/completions"] = itertools.repeat(Cut(events))
        completion = vllm_completion(relay.url, prompt, temperature=0, patience=20, **parameters)
        ids, texts = zip(*completion, strict=True)
    expected = undisturbed(server, prompt, temperature=0, **parameters)
    assert (list(ids), "".join(texts), completion.finish_reason) == expected
    assert completion.resumes > 0
    return {path for path, _ in relay.requests}


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"stop": "ight, ni"},
        {"max_tokens": 6, "truncate_prompt_tokens": 8},
        {"stop_token_ids": [7462]},  # " nine"
    ],
    ids=repr,
)
def test_a_break_after_every_token(server, parameters):
    assert assert_survives_breaks(server, COUNTING, 1, **parameters) == {"/v1/completions"}


@pytest.mark.parametrize("events", [1, 4])
def test_a_break_within_a_character(server, events):
    assert_survives_breaks(server, SPLIT_CHARACTERS, events, max_tokens=10)


@pytest.mark.parametrize("interval", [3, 4])
def test_a_break_after_an_event_that_ends_within_a_character(server, interval):
    paths = assert_survives_breaks(
        server, SPLIT_CHARACTERS, 2, max_tokens=20, stream_interval=interval
    )
    assert "/detokenize" in paths


def test_a_refusal_is_not_waited_out(server):
    with pytest.raises(ServerError, match="does not exist") as refusal:
        next(vllm_completion(server, COUNTING, model="another", patience=0))
    assert refusal.value.status == 404
