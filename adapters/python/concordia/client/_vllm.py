"""vLLM's /v1/completions, which names each token when asked to."""

import contextlib
import operator
from collections.abc import Generator, Sequence

from concordia._errors import InvalidError
from concordia.client._completion import Run, check_parameters, check_prompt, tokens_of
from concordia.client._http import Broken, Json, Server, ServerError

# These would begin again at each request, or change what the stream holds.
_REFUSED: Json = {
    "best_of": 1,
    "echo": False,
    "include_stop_str_in_output": False,
    "n": 1,
    "prompt_embeds": None,
    "response_format": {"type": "text"},
    "return_token_ids": True,
    "stream": True,
    "structured_outputs": None,
    "thinking_token_budget": None,
    "use_beam_search": False,
}
_DEFAULT_LIMIT = 16


class VllmRequest:
    def __init__(
        self, server: Server, prompt: str | Sequence[int], parameters: Json, has_stop_strings: bool
    ) -> None:
        self.last_event: Json | None = None
        self._server = server
        self._prompt = check_prompt(prompt)
        self._parameters = check_parameters(parameters, _REFUSED)
        self._limit = operator.index(self._parameters.get("max_tokens", _DEFAULT_LIMIT))
        self._least = operator.index(self._parameters.get("min_tokens", 0))
        if self._least and has_stop_strings:
            raise InvalidError("a completion with both min_tokens and stop cannot be resumed")
        self._prompt_ids: list[int] = []
        self._may_end_within_character = False

    def send(self, received: Sequence[int]) -> Generator[Run, None, None]:
        # If the prompt ends within a character, the first text repeats it. So that is made here.
        shown = self._text_before_break(received)
        events = self._server.events("/v1/completions", self._body(received))
        with contextlib.closing(events):
            for event in events:
                self.last_event = event
                for choice in event.get("choices", ()):
                    ids, text, reason = self._fields(choice, is_first_request=not received)
                    if shown is not None and text:
                        spoken = ids[:-1] if reason == "stop" else ids
                        text, shown = self._whole_text([*received, *spoken])[len(shown) :], None
                    if ids or reason:
                        self._may_end_within_character = len(ids) > 1 or not text
                        yield Run(tokens_of(ids, text), reason)

    def _body(self, received: Sequence[int]) -> Json:
        body = {**self._parameters, "stream": True, "return_token_ids": True}
        if not received:
            return {**body, "prompt": self._prompt}
        body.pop("truncate_prompt_tokens", None)
        if self._least:
            body["min_tokens"] = max(self._least - len(received), 0)
        prompt = [*self._prompt_ids, *received]
        return {**body, "prompt": prompt, "max_tokens": self._limit - len(received)}

    def _fields(self, choice: Json, is_first_request: bool) -> tuple[list[int], str, str | None]:
        ids, reason = choice.get("token_ids"), choice.get("finish_reason")
        if reason == "abort":
            raise Broken("the server aborted the request")
        if is_first_request:
            self._prompt_ids = choice.get("prompt_token_ids") or self._prompt_ids
        if ids is None or not self._prompt_ids:
            raise ServerError(
                f"{self._server.url} sent no token ids: it is not vLLM, or too old a one"
            )
        return ids, choice.get("text") or "", reason

    def _text_before_break(self, received: Sequence[int]) -> str | None:
        """None unless the tokens end within a character."""
        try:
            if self._may_end_within_character and self._decode(received).endswith("\ufffd"):
                return self._whole_text(received)
        except ServerError as error:
            if "skip_tokenizer_init" not in str(error):  # such a server sends no text at all
                raise
        return None

    def _whole_text(self, generated: Sequence[int]) -> str:
        """Like the stream, it leaves out the last tokens if they end within a character."""
        while (text := self._decode(generated)).endswith("\ufffd") and generated:
            generated = generated[:-1]
        return text

    def _decode(self, generated: Sequence[int]) -> str:
        body = {"model": self._parameters.get("model"), "tokens": [*self._prompt_ids, *generated]}
        return str(self._server.ask("/detokenize", body)["prompt"])
