"""Losing protection is one message, or in strict mode the end."""

import pytest
from concordia.vllm._notices import Notices, StrictError


@pytest.mark.parametrize("word", ["1", "true", "Yes", "ON"])
def test_each_word_for_yes_is_strict(monkeypatch, word):
    monkeypatch.setenv("CONCORDIA_STRICT", word)
    with pytest.raises(StrictError, match="unprotected: why, and CONCORDIA_STRICT is set"):
        Notices().say_stopped("why")


@pytest.mark.parametrize("word", ["", "0", "off"])
def test_any_other_gets_one_message(monkeypatch, capsys, word):
    monkeypatch.setenv("CONCORDIA_STRICT", word)
    notices = Notices()
    notices.say_stopped("why")
    notices.say_stopped("again")
    assert capsys.readouterr().err == "concordia: vLLM runs unprotected: why\n"
