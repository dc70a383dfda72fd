"""The client, against the real llama-server with a real model."""

import itertools
import json
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

import pytest
from concordia import InvalidError
from concordia.client import ServerError, llama_completion, vllm_completion
from ports import free_port
from relay import Answer, Cut, Hang, Relay

PROGRAMS = Path("build/llama/bin")
MODEL = Path("build/llama/SmolLM2-135M-Instruct.gguf")
KEY = "a-key"
CONTEXT = 256

COUNTING = "one, two, three, four, five, six,"
SPLIT_CHARACTERS = "🦜 鸚鵡, 🦜 鸚鵡, 🦜 鸚鵡,"  # each takes several tokens
GREETING = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\nHello! How can I help"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    if not MODEL.exists():
        pytest.skip("build/llama lacks llama.cpp or its model, which `make test` installs")
    folder = tmp_path_factory.mktemp("server")
    model = folder / "model.gguf"  # in 8 bits it runs four times as fast
    quantize = [PROGRAMS / "llama-quantize", MODEL, model, "Q8_0", "1"]
    subprocess.run(quantize, check=True, capture_output=True)
    port = free_port()
    options = f"--host 127.0.0.1 --port {port} -t 1 -np 1 -c {CONTEXT} --api-key {KEY} --special"
    command = [PROGRAMS / "llama-server", "-m", model, *options.split()]
    with (
        open(folder / "log", "w") as log,
        subprocess.Popen(command, stdout=log, stderr=log) as child,
    ):
        try:
            url = f"http://127.0.0.1:{port}"
            list(llama_completion(url, "Hello", api_key=KEY, n_predict=1, patience=120))
            yield url
        finally:
            child.kill()
            model.unlink()


@pytest.fixture
def relay(server):
    with Relay(server) as relay:
        yield relay


def undisturbed(server, prompt, **parameters):
    body = {"prompt": prompt, "temperature": 0, "return_tokens": True, **parameters}
    headers = {"Authorization": f"Bearer {KEY}"}
    request = urllib.request.Request(f"{server}/completion", json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request) as response:
        answer = json.load(response)
    reason = "length" if answer["stop_type"] == "limit" else "stop"
    return answer["tokens"], answer["content"], reason


def stream(relay, prompt, cues=(), **parameters):
    relay.cues["/completion"] = iter(cues)
    return llama_completion(relay.url, prompt, **{"api_key": KEY, "temperature": 0} | parameters)


def outcome(completion):
    tokens = list(completion)
    text = "".join(token.text for token in tokens)
    return [token.id for token in tokens], text, completion.finish_reason


def test_a_break_after_every_token(server, relay):
    completion = stream(relay, COUNTING, itertools.repeat(Cut(1)), n_predict=8)
    assert outcome(completion) == undisturbed(server, COUNTING, n_predict=8)
    assert completion.resumes == 7


def test_a_resumed_request_reuses_all_that_was_received(relay):
    completion = stream(relay, COUNTING, [Cut(3)], max_tokens=6)
    ids = outcome(completion)[0]
    _, (_, first), (_, second) = relay.requests
    assert (second["prompt"], second["n_predict"], len(ids)) == (first["prompt"] + ids[:3], 3, 6)
    assert completion.last_event["timings"]["prompt_n"] == 1


@pytest.mark.parametrize("cues", [[], [Cut(1)] * 9], ids=["whole", "broken"])
@pytest.mark.parametrize("is_spelt_as_usual", [True, False])
def test_the_tokens_within_a_character_are_not_lost(server, relay, cues, is_spelt_as_usual):
    expected = undisturbed(server, SPLIT_CHARACTERS, n_predict=10)
    assert "🦜 鸚鵡" in expected[1]
    if not is_spelt_as_usual:
        otherwise = Answer(200, b'{"tokens": [{"id": 5, "piece": "x"}]}')
        relay.cues["/tokenize"] = itertools.chain([None], itertools.repeat(otherwise))
    assert outcome(stream(relay, SPLIT_CHARACTERS, cues, n_predict=10)) == expected
    streamed = [body["stream"] for path, body in relay.requests if path == "/completion"]
    assert all(streamed) == is_spelt_as_usual


def test_a_limit_within_a_character(server, relay):
    expected = undisturbed(server, SPLIT_CHARACTERS, n_predict=2)
    assert "\ufffd" in expected[1]
    assert outcome(stream(relay, SPLIT_CHARACTERS, n_predict=2)) == expected


@pytest.mark.parametrize("stop", ["ight, ni", [", eight!", "ne,"], ", ten and"])
def test_a_stop_string_is_seen_across_breaks(server, relay, stop):
    expected = undisturbed(
        server, COUNTING, n_predict=7, stop=[stop] if isinstance(stop, str) else stop
    )
    cues = itertools.repeat(Cut(1))
    assert outcome(stream(relay, COUNTING, cues, n_predict=7, stop=stop)) == expected


def test_a_break_just_after_the_last_token_starts_nothing_new(server, relay):
    expected = undisturbed(server, GREETING, n_predict=40)
    assert expected[1].endswith("<|im_end|>")
    assert outcome(stream(relay, GREETING, [Cut(len(expected[0]))], n_predict=40)) == expected


def test_a_break_just_as_the_context_is_full(relay):
    prompt = [28, 4962] * (CONTEXT // 2 - 1)
    ids, _, reason = outcome(stream(relay, prompt, [Cut(2)], ignore_eos=True))
    assert (len(ids), reason, len(relay.requests)) == (2, "length", 2)
    with pytest.raises(ServerError, match="context size"):
        next(stream(relay, prompt + ids))


def test_what_a_restart_looks_like_is_waited_out(server, relay, caplog):
    dying = Answer(200, b'data: {"error": {"code": 500, "message": "x"}}\n\n', "text/event-stream")
    relay.cues["/health"] = itertools.repeat(Answer(503))
    cues = [Cut(2), Cut(0), *[dying] * 3, Answer(502, b"<html>"), Answer(503)]
    completion = stream(relay, COUNTING, cues, n_predict=4)
    assert outcome(completion) == undisturbed(server, COUNTING, n_predict=4)
    assert completion.resumes == len(caplog.records) == 1


def test_a_silent_server_counts_as_broken(relay):
    relay.cues["/tokenize"] = iter([Hang()])
    with pytest.raises(ServerError, match="timed out"):
        next(stream(relay, COUNTING, timeout=0.05, patience=0))


def test_a_refusal_is_not_waited_out(relay):
    with pytest.raises(ServerError, match="401: 'Invalid API Key'") as refusal:
        next(stream(relay, COUNTING, api_key="wrong"))
    assert (refusal.value.status, len(relay.requests)) == (401, 1)
    with pytest.raises(ServerError, match="500"):
        next(stream(relay, COUNTING, itertools.repeat(Answer(500))))
    with pytest.raises(ServerError, match="text/html, not a stream"):
        next(stream(relay, COUNTING, [Answer(200, b"", "text/html")]))
    with pytest.raises(ServerError, match="it is not vLLM"):
        next(vllm_completion(relay.url, COUNTING, api_key=KEY, max_tokens=1))


def test_patience_runs_out():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url, start = f"http://127.0.0.1:{unheard.getsockname()[1]}", time.monotonic()
        with pytest.raises(ServerError, match=r"gave up on .* after 0.2 s: .*refused"):
            next(llama_completion(url, "Hello", patience=0.2))
    assert time.monotonic() - start >= 0.2


@pytest.mark.parametrize(
    ("complete", "message", "arguments"),
    [
        (llama_completion, "grammar=.* cannot be resumed", {"grammar": "root ::= [a]"}),
        (llama_completion, "json_schema=.* cannot be resumed", {"json_schema": {}}),
        (llama_completion, "stream=False", {"stream": False}),
        (llama_completion, "each stop", {"stop": [""]}),
        (llama_completion, "line break", {"api_key": "key\n"}),
        (llama_completion, "patience is nan", {"patience": float("nan")}),
        (llama_completion, "timeout is 0", {"timeout": 0}),
        (vllm_completion, "n=2", {"n": 2}),
        (vllm_completion, "response_format", {"response_format": {"type": "json_object"}}),
        (vllm_completion, "min_tokens and stop", {"min_tokens": 2, "stop": "."}),
        (vllm_completion, "not a server's root", {"url": "127.0.0.1:1"}),
        (vllm_completion, "not a server's root", {"url": "http://127.0.0.1:port"}),
        (vllm_completion, "user name", {"url": "http://me:secret@127.0.0.1:1"}),
    ],
)
def test_a_mistake_is_named_before_anything_is_sent(complete, message, arguments):
    with pytest.raises(InvalidError, match=message):
        complete(**{"url": "http://127.0.0.1:1", "prompt": "Hello"} | arguments)


@pytest.mark.parametrize("prompt", [b"Hello", ["two", "prompts"], [[1, 2]], None])
def test_the_prompt_is_one_text_or_list_of_ids(prompt):
    with pytest.raises(TypeError, match="one string"):
        llama_completion("http://127.0.0.1:1", prompt)


def test_vllms_limits_count_what_was_received():
    """vLLM cannot apply min_tokens on a CPU, so the relay answers here in its place."""

    def answer(ids, reason):
        choice = {"text": "x", "token_ids": ids, "prompt_token_ids": [1], "finish_reason": reason}
        event = f"data: {json.dumps({'choices': [choice]})}\n\n"
        return Answer(200, event.encode(), "text/event-stream")

    with Relay(upstream=None) as relay:
        relay.cues["/v1/completions"] = iter(
            [answer([7], None), answer([], "abort"), answer([8], "stop")]
        )
        assert outcome(vllm_completion(relay.url, "Hello", min_tokens=3)) == ([7, 8], "xx", "stop")
    body = relay.requests[-1][1]
    assert (body["prompt"], body["min_tokens"], body["max_tokens"]) == ([1, 7], 2, 15)
