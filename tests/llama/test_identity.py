"""KV is only ever used for what computed it. Anything else is a cold start, with one message."""

import os
import shutil
import time
from pathlib import Path

import pytest
from llama_server import (
    LLAMA,
    assert_cold,
    assert_resumes,
    assert_same_odds,
    distance,
    prompt,
    wait_for,
)

COLD = "llama-server starts cold: the store's conversations were computed with "
CACHE, ROPE = "another KV cache type or layout", "other RoPE settings"
QUANTISED = ["--cache-type-k", "q8_0"]


@pytest.fixture(scope="module")
def files(gguf_files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    return {
        "OTHER": gguf_files.write_tiny(folder / "other.gguf", seed=2),
        "LORA": gguf_files.write_lora(folder / "lora.gguf", seed=3),
        "LORA2": gguf_files.write_lora(folder / "lora2.gguf", seed=4),
        "VECTOR": gguf_files.write_control_vector(folder / "vector.gguf", seed=5),
    }


def leave_conversation(server):
    tokens = server.converse(prompt(1, 100))
    server.stop()
    return tokens


@pytest.mark.parametrize(
    ("before", "after", "cause"),
    [
        ([], ["--model", "{OTHER}"], "other weights"),
        ([], ["--override-kv", "llama.rope.freq_base=float:500"], "other weights"),
        ([], QUANTISED, CACHE),
        ([], ["--cache-type-v", "bf16"], CACHE),
        ([], ["--flash-attn", "off"], CACHE),
        ([], ["--rope-freq-base", "500"], ROPE),
        ([], ["--rope-scale", "2"], ROPE),
        (["--rope-scale", "2"], ["--rope-scale", "2", "--rope-scaling", "yarn"], ROPE),
        ([], ["--lora", "{LORA}"], "other adapters"),
        (["--lora", "{LORA}"], [], "other adapters"),
        (["--lora", "{LORA}"], ["--lora", "{LORA2}"], "other adapters"),
        (["--lora", "{LORA}"], ["--lora-scaled", "{LORA}:0.5"], "other adapters"),
        ([], ["--control-vector", "{VECTOR}"], "other adapters"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_a_then_b_starts_cold_and_a_resumes(start, files, before, after, cause):
    before, after = ([word.format(**files) for word in words] for words in (before, after))
    tokens = leave_conversation(start(*before))

    server = start(*after)
    assert_cold(server, start(*after, store=None), tokens)
    server.stop()
    assert server.messages() == [COLD + cause]

    assert_resumes(start(*before), start(*before, store=None), tokens, most_lost=1)


@pytest.mark.parametrize(
    ("options", "limit"),
    [([], 4096), (["--override-kv", "llama.rope.scaling.original_context_length=int:1024"], 1024)],
    ids=["stated", "overridden"],
)
def test_long_rope_depends_on_the_length_of_a_slot(start, gguf_files, tmp_path, options, limit):
    model = gguf_files.write_tiny(tmp_path / "model.gguf", 1, long_rope=True)
    short, long = ([*options, "--ctx-size", 2 * limit, "--parallel", slots] for slots in (2, 1))
    tokens = leave_conversation(start(*short, model=model))
    server, plain = start(*long, model=model), start(*long, model=model, store=None)
    assert_cold(server, plain, tokens)
    assert server.messages() == [COLD + ROPE]
    other = start(*short, model=model, store=None)
    assert distance(plain.examine(tokens)[1], other.examine(tokens)[1]) > 0.05


def test_weights_that_are_overwritten_under_the_server_end_the_logging(
    start, reference, model, files, tmp_path
):
    path = Path(shutil.copy(model, tmp_path))
    server = start(model=path)
    shutil.copyfile(files["OTHER"], path)
    tokens = leave_conversation(server)
    assert server.messages()[1:] == [
        "llama-server is unprotected: its model's file has been written to"
    ]
    assert_cold(start(), reference, tokens)


def test_weights_that_are_replaced_by_name_do_not(start, reference, model, files, tmp_path):
    path = Path(shutil.copy(model, tmp_path))
    server = start(model=path)
    Path(shutil.copy(files["OTHER"], tmp_path)).rename(path)
    tokens = leave_conversation(server)
    assert_resumes(start(), reference, tokens)


def test_an_unrotated_cache_is_another_layout(start):
    leave_conversation(start(*QUANTISED))
    assert start(*QUANTISED, env={"LLAMA_ATTN_ROT_DISABLE": "1"}).messages() == [COLD + CACHE]


def test_another_build_of_the_library_starts_cold(start, tmp_path):
    leave_conversation(start())
    library = tmp_path / "libllama.so.0"
    library.write_bytes((LLAMA / "lib/libllama.so.0").read_bytes() + b"\0")
    server = start(program=relocated(tmp_path))
    assert server.messages() == [COLD + "another build of llama.cpp"]


def relocated(folder):
    """A copy of the server that finds the folder's own libraries first."""
    for part in "bin", "lib":
        (folder / part).mkdir()
    for library in (LLAMA / "lib").glob("*.so*"):
        own = folder / library.name
        (folder / "lib" / library.name).symlink_to(own if own.exists() else library)
    return shutil.copy(LLAMA / "bin/llama-server", folder / "bin")


def test_weights_are_known_by_content_not_by_name(start, reference, model, tmp_path):
    tokens = leave_conversation(start())
    assert_resumes(start(model=shutil.copy(model, tmp_path / "a b\tc.gguf")), reference, tokens)


def test_the_last_file_of_a_split_model_counts(start, gguf_files, tmp_path):
    for seed, name in enumerate("ab"):
        gguf_files.write_tiny(tmp_path / f"{name}.gguf", seed, shard_tensors=8)
    first = tmp_path / "a-00001-of-00003.gguf"
    leave_conversation(start(model=first))
    shutil.copy(tmp_path / "b-00003-of-00003.gguf", tmp_path / "a-00003-of-00003.gguf")
    assert start(model=first).messages() == [COLD + "other weights"]


def bytes_read(server):
    lines = Path(f"/proc/{server.pid()}/io").read_text().splitlines()
    return int(dict(line.split(": ") for line in lines)["rchar"])


def test_weights_are_read_once_until_they_change(start, model, tmp_path):
    padding, env = 64 << 20, {"CONCORDIA_CACHE": str(tmp_path / "cache")}
    large = Path(shutil.copy(model, tmp_path))
    os.truncate(large, model.stat().st_size + padding)
    facts = large.stat()
    wait_for(lambda: time.time() > facts.st_ctime + 3, "the file to be old enough")

    server = start(model=large, env=env)
    assert bytes_read(server) > padding
    server.converse(prompt(1, 100))
    assert bytes_read(server.crash()) < padding
    assert server.messages()[-1].startswith("restored")

    for entry in (tmp_path / "cache").glob("*/*"):
        assert entry.stat().st_mode & 0o777 == 0o600
        entry.write_bytes(entry.read_bytes()[:16] + bytes(32))
    assert bytes_read(server.crash()) > padding
    assert server.messages()[-1].startswith("restored")

    with large.open("r+b") as file:
        file.seek(model.stat().st_size - 4)
        file.write(bytes(4))
    os.utime(large, ns=(facts.st_atime_ns, facts.st_mtime_ns))
    wait_for(lambda: time.time() > large.stat().st_ctime + 3, "the file to be old enough")
    assert server.crash().messages()[-1] == COLD + "other weights"


def scale(value):
    return [{"id": 0, "scale": value}]


@pytest.fixture
def with_lora(start, files):
    def with_lora(*options):
        options = ["--lora", files["LORA"], *options]
        return start(*options), start(*options, store=None)

    return with_lora


def test_a_requests_own_lora_scale_is_not_restored_for_others(with_lora):
    server, plain = with_lora()
    usual = server.converse(prompt(2, 100))
    tokens = server.converse(prompt(1, 100), lora=scale(0.2))
    assert distance(plain.examine(tokens)[1], plain.examine(tokens, lora=scale(0.2))[1]) > 0.05
    server.crash()
    assert_cold(server, plain, tokens)
    assert_resumes(server, plain, usual)


def test_a_restored_slot_is_not_used_for_a_requests_own_scale(with_lora):
    server, plain = with_lora()
    tokens = server.converse(prompt(1, 100))
    assert_cold(server.crash(), plain, tokens, lora=scale(0.2))


def test_a_scale_that_was_posted_before_the_crash_starts_cold(with_lora):
    server, plain = with_lora()
    server.ask("/lora-adapters", scale(0.2))
    tokens = server.converse(prompt(1, 100))
    assert_cold(server.crash(), plain, tokens)
    assert server.messages()[1:] == [
        COLD + "other LoRA scales than those that the server starts with"
    ]


def test_a_conversation_of_two_scales_is_restored_up_to_the_change(with_lora):
    server, plain = with_lora()
    tokens = server.converse(prompt(1, 96), 1)
    server.ask("/lora-adapters", scale(0.2))
    tokens = server.converse(tokens, 40)
    reused, odds = server.crash().examine(tokens)
    assert reused == 96
    assert_same_odds(odds, plain.examine(tokens)[1])


@pytest.mark.parametrize("options", [[], ["--lora-init-without-apply", "--batch-size", 32]])
def test_a_scale_that_is_posted_after_the_restore_computes_again(with_lora, options):
    server, plain = with_lora(*options)
    server.ask("/lora-adapters", scale(1))
    tokens = server.converse(prompt(1, 100))
    for each in server.crash(), plain:
        each.ask("/lora-adapters", scale(0.2))
    assert_same_odds(server.examine(tokens)[1], plain.examine(tokens)[1])
    assert "is computed again: it was restored for other LoRA scales" in server.messages()[-1]
