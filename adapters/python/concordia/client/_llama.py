"""llama-server's /completion."""

import contextlib
import operator
import re
from collections.abc import Generator, Sequence

from concordia.client._completion import Run, Token, check_parameters, check_prompt, tokens_of
from concordia.client._http import Json, Server, ServerError

# A grammar would begin again at each request. The others change what the stream holds.
_REFUSED: Json = {
    "grammar": "",
    "json_schema": None,
    "n": 1,
    "n_cmpl": 1,
    "n_indent": 0,
    "response_fields": [],
    "return_progress": False,
    "stream": True,
}
_NAMES_OF_THE_LIMIT = ("n_predict", "max_completion_tokens", "max_tokens")

# Only the next event tells that a token was the last. It has no text, or such as this by --special.
_MAY_BE_LAST = re.compile(r"(<.+>|\[.+\])\Z")
_MOST_HELD = 8  # text is also kept back while it may be a stop string of the server's own


class LlamaRequest:
    def __init__(self, server: Server, prompt: str | Sequence[int], parameters: Json) -> None:
        self.last_event: Json | None = None
        self._server = server
        self._prompt = check_prompt(prompt)
        self._parameters = check_parameters(parameters, _REFUSED)
        limits = [self._parameters.pop(n) for n in _NAMES_OF_THE_LIMIT if n in self._parameters]
        self._limit = operator.index(limits[0]) if limits else -1

    def send(self, received: Sequence[int]) -> Generator[Run, None, None]:
        if isinstance(self._prompt, str):
            self._prompt = self._tokenize(self._prompt, add_special=True)["tokens"]
        try:
            while self._left(received) != 0:
                unnamed = yield from self._stream(received)
                if not unnamed:
                    return
                yield self._fetch_whole(received, unnamed)
        except ServerError as error:
            # The stream broke just as the context was full.
            facts = error._details
            if not (received and facts.get("n_ctx") == len(self._prompt) + len(received)):
                raise
        yield Run([], "length")

    def _left(self, received: Sequence[int]) -> int | None:
        return None if self._limit < 0 else max(self._limit - len(received), 0)

    def _body(self, received: Sequence[int], count: int | None, *, stream: bool) -> Json:
        body = {**self._parameters, "stream": stream, "return_tokens": True}
        body["prompt"] = [*self._prompt, *received]
        return body if count is None else {**body, "n_predict": count}

    def _stream(self, received: Sequence[int]) -> Generator[Run, None, int]:
        """Returns how many tokens it had to give up on, for want of their ids."""
        body = self._body(received, self._left(received), stream=True)
        held: list[Token] = []
        count = 0
        with contextlib.closing(self._server.events("/completion", body)) as events:
            for event in events:
                self.last_event = event
                ids, text, total = self._fields(event)
                if total != count + len(ids):
                    ids = self._find_unsent(ids, text, total - count)
                if total != count + len(ids):
                    return len(held) + max(total - count, 1)
                count = total
                held += tokens_of(ids, text)
                if event.get("stop"):
                    yield Run(held, _finish_reason(event))
                elif text and not _MAY_BE_LAST.search(text):
                    yield Run(held)
                    held = []
                elif len(held) > _MOST_HELD:
                    yield Run([held.pop(0)])
        return 0

    def _fields(self, event: Json) -> tuple[list[int], str, int]:
        try:
            return event["tokens"], event["content"], event["tokens_predicted"]
        except KeyError as error:
            raise ServerError(
                f"{self._server.url} sent no {error}: it is not llama-server, or too old a one"
            ) from None

    def _tokenize(self, text: str, **options: bool) -> Json:
        model = {"model": self._parameters["model"]} if "model" in self._parameters else {}
        answer = self._server.ask("/tokenize", {"content": text, **model, **options})
        if "tokens" not in answer:
            raise ServerError(f"{self._server.url} sent no 'tokens': it is not llama-server")
        return answer

    def _find_unsent(self, sent: list[int], text: str, count: int) -> list[int]:
        """The server never sends the id of a token that ends within a character. Models nearly
        always spell a character as the tokenizer does, which what was sent lets us check."""
        if not sent or "\ufffd" in text:
            return sent
        tokens = self._tokenize(text, with_pieces=True, parse_special=False)["tokens"][-count:]
        ids = [token["id"] for token in tokens]
        pieces = [token["piece"] for token in tokens]
        spelt = b"".join(p.encode() if isinstance(p, str) else bytes(p) for p in pieces)
        return ids if spelt == text.encode() and ids[-len(sent) :] == sent else sent

    def _fetch_whole(self, received: Sequence[int], count: int) -> Run:
        """An answer that is not streamed has every id. This one must end with a character."""
        left = self._left(received)
        while True:
            is_last = left is not None and count >= left
            body = self._body(received, left if is_last else count, stream=False)
            answer = self.last_event = self._server.ask("/completion", body)
            ids, text, _ = self._fields(answer)
            reason = _finish_reason(answer)
            if is_last or reason != "length" or len(ids) < count:
                return Run(tokens_of(ids, text), reason)
            if not text.endswith("\ufffd"):
                return Run(tokens_of(ids, text))
            count *= 2


def _finish_reason(event: Json) -> str:
    return "length" if event.get("stop_type") == "limit" else "stop"
