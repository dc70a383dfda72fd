"""Models with sliding-window attention, whose window cache lets old positions go."""

import pytest
from llama_server import assert_resumes, assert_same_odds, prompt

# The window cache then holds far less than one batch.
SMALL_CACHE = ["--ubatch-size", 64]


@pytest.fixture(scope="module")
def model(gguf_files, tmp_path_factory):
    return gguf_files.write_tiny(tmp_path_factory.mktemp("model") / "tiny.gguf", 1, "gemma2")


@pytest.fixture
def reference(start):
    return start(store=None)


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--swa-full"],
        SMALL_CACHE,
        [*SMALL_CACHE, "--parallel", 2],
        [*SMALL_CACHE, "--parallel", 2, "--flash-attn", "off"],
    ],
    ids=["default", "full", "small", "apart", "apart-transposed"],
)
def test_long_conversations_resume_again_and_again(start, reference, options):
    server = start(*options)
    talks = [prompt(1, 700), prompt(2, 100)]
    for _ in range(2):
        talks = [server.converse(tokens, 50) for tokens in talks]
        server.crash()
        for tokens in talks:
            assert_resumes(server, reference, tokens)


def test_a_branch_from_before_the_window_is_computed_again(start, reference):
    server = start(*SMALL_CACHE)
    branch = server.converse(prompt(1, 700))[:500] + prompt(2, 10)
    reused, odds = server.crash().examine(branch)
    assert reused == 0
    assert_same_odds(odds, reference.examine(branch)[1])
    assert_resumes(server.crash(), reference, branch)


def test_a_roll_back_to_the_servers_checkpoint_is_followed(start, reference):
    server = start(*SMALL_CACHE, "--parallel", 1)
    tokens = server.converse(prompt(1, 700), 400)
    branch = server.converse(tokens[:720] + prompt(2, 10), 100)
    assert "restored context checkpoint" in server.output()
    assert_resumes(server.crash(), reference, branch)


@pytest.mark.parametrize(
    "options", [["--swa-full"], ["--ubatch-size", 1024, "--parallel", 1]], ids=["full", "wider"]
)
def test_positions_that_had_left_the_window_are_never_restored(start, reference, options):
    server = start(*SMALL_CACHE, "--parallel", 1)
    tokens = server.converse(prompt(1, 700))
    server.stop()
    server = start(*options)
    reused, odds = server.examine(tokens)
    assert reused == (0 if "--swa-full" in options else 719)
    assert_same_odds(odds, reference.examine(tokens)[1])
    server.stop()
    branch = tokens[:200] + prompt(2, 1)
    assert_same_odds(start(*options).examine(branch)[1], reference.examine(branch)[1])
