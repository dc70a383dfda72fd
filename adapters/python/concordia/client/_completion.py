"""What resuming is like with any server: trying again, and watching for stop strings."""

import contextlib
import logging
import operator
import time
from collections.abc import Generator, Iterable, Sequence
from typing import NamedTuple, Protocol, Self

from concordia._errors import InvalidError
from concordia.client._http import Broken, Json, Server, ServerError

_log = logging.getLogger("concordia.client")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 0.5
_TRY_LATER = (408, 429, 502, 503, 504)
_FAILURES_OF_A_HEALTHY_SERVER = 3


class Token(NamedTuple):
    """Text that several tokens make together, such as one character, comes with the last."""

    id: int
    text: str


class Run(NamedTuple):
    """Tokens after which a new request can carry on."""

    tokens: list[Token]
    finish_reason: str | None = None


class Request(Protocol):
    last_event: Json | None

    def send(self, received: Sequence[int]) -> Generator[Run, None, None]:
        """Streams what follows the prompt and `received`, which grows by each run yielded."""


class Completion:
    """An iterator of tokens. Closing it ends the request."""

    def __init__(
        self, server: Server, request: Request, stop: str | Sequence[str] | None, patience: float
    ) -> None:
        self._stops = [stop] if isinstance(stop, str) else list(stop or ())
        if not all(isinstance(each, str) and each for each in self._stops):
            raise InvalidError(f"each stop must be a string that is not empty, unlike {stop!r}")
        if not patience >= 0:
            raise InvalidError(f"the patience is {patience}, not a number of seconds")
        self._request = request
        self._progress = _Progress(server, patience)
        self._tokens = _until_stop(self._progress, request, self._stops)

    @property
    def finish_reason(self) -> str | None:
        """None until the end; then "stop", "length", or another word of the server's."""
        return self._progress.finish_reason

    @property
    def resumes(self) -> int:
        """How often the stream has broken, and then carried on."""
        return self._progress.resumes

    @property
    def last_event(self) -> Json | None:
        """The latest that the server sent. llama-server's final one has the `timings`."""
        return self._request.last_event

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Token:
        return next(self._tokens)

    def close(self) -> None:
        self._tokens.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Progress:
    """Decides whether a failure is worth another request."""

    def __init__(self, server: Server, patience: float) -> None:
        self.finish_reason: str | None = None
        self.resumes = 0
        self._server = server
        self._patience = patience
        self._failing_since: float | None = None
        self._pause = _FIRST_PAUSE
        self._failures_while_healthy = 0

    def runs(self, request: Request) -> Generator[Run, None, None]:
        received: list[int] = []
        while True:
            try:
                with contextlib.closing(request.send(received)) as runs:
                    for run in runs:
                        self.resumes += bool(received and run.tokens and self._failing_since)
                        self._failing_since = None
                        received += (token.id for token in run.tokens)
                        yield run
                        if run.finish_reason:
                            return
                raise Broken("the stream ended before the completion did")
            except (Broken, ServerError) as failure:
                self._wait_after(failure)

    def _wait_after(self, failure: Broken | ServerError) -> None:
        is_news = self._failing_since is None
        if self._failing_since is None:
            self._failing_since = time.monotonic()
            self._pause, self._failures_while_healthy = _FIRST_PAUSE, 0
        if isinstance(failure, ServerError) and not self._may_pass(failure):
            raise failure
        left = self._failing_since + self._patience - time.monotonic()
        if left <= 0:
            raise ServerError(
                f"gave up on {self._server.url} after {self._patience:g} s: {failure}",
                getattr(failure, "status", None),
            ) from None
        if is_news:
            _log.warning("%s; trying %s for up to %g s", failure, self._server.url, self._patience)
        time.sleep(min(self._pause, left))
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)

    def _may_pass(self, failure: ServerError) -> bool:
        if failure.status != 500:
            return failure.status in _TRY_LATER
        # A dying engine answers 500, but so does a sound one to some bad requests.
        self._failures_while_healthy += self._server.is_healthy()
        return self._failures_while_healthy < _FAILURES_OF_A_HEALTHY_SERVER


def _until_stop(
    progress: _Progress, request: Request, stops: Sequence[str]
) -> Generator[Token, None, None]:
    """The server is not told the stop strings: a new request would miss one that had begun."""
    held: list[Token] = []
    with contextlib.closing(progress.runs(request)) as runs:
        for run in runs:
            for token in run.tokens:
                held.append(token)
                text = _text_of(held)
                if found := [text.index(stop) for stop in stops if stop in text]:
                    runs.close()
                    progress.finish_reason = "stop"
                    yield from _cut(held, min(found))
                    return
                while held and not _may_begin_stop(held, stops):
                    yield held.pop(0)
            progress.finish_reason = run.finish_reason
    yield from held


def _text_of(tokens: Iterable[Token]) -> str:
    return "".join(token.text for token in tokens)


def _may_begin_stop(tokens: Sequence[Token], stops: Sequence[str]) -> bool:
    """Whether a stop string may turn out to start within the first token."""
    text = _text_of(tokens)
    starts = range(len(tokens[0].text))
    return any(stop.startswith(text[start:]) for stop in stops for start in starts)


def _cut(tokens: Iterable[Token], length: int) -> Iterable[Token]:
    for token in tokens:
        yield Token(token.id, token.text[: max(length, 0)])
        length -= len(token.text)


def tokens_of(ids: Sequence[int], text: str) -> list[Token]:
    return [Token(each, "") for each in ids[:-1]] + [Token(each, text) for each in ids[-1:]]


def check_prompt(prompt: str | Sequence[int]) -> str | list[int]:
    if isinstance(prompt, str):
        return prompt
    if not isinstance(prompt, bytes | bytearray):
        with contextlib.suppress(TypeError):
            return list(map(operator.index, prompt))
    raise TypeError("the prompt must be one string, or one sequence of token ids")


def check_parameters(parameters: Json, refused: Json) -> Json:
    """`refused` gives each name the one value that is harmless. None leaves a parameter out."""
    given = {name: value for name, value in parameters.items() if value is not None}
    for name, harmless in refused.items():
        if name in given and given[name] != harmless:
            raise InvalidError(f"a completion with {name}={given[name]!r} cannot be resumed")
    return given
