"""JSON and server-sent events over HTTP, with each failure sorted by whether waiting may help."""

import contextlib
import http.client
import json
import ssl
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Generator, Iterator
from typing import Any

from concordia._errors import Error, InvalidError

Json = dict[str, Any]

_HEALTH_TIMEOUT = 10
_QUOTE_LIMIT = 300


class ServerError(Error):
    """The server refused the request, or did not come back. `status` is HTTP's, if it gave one."""

    def __init__(self, message: str, status: int | None = None, details: Json | None = None):
        super().__init__(message)
        self.status = status
        self._details = details or {}


class Broken(Exception):
    """The connection failed, or ended too soon."""


class Server:
    def __init__(self, url: str, api_key: str | None, timeout: float | None) -> None:
        self.url = _check_url(url)
        if api_key and not (api_key.isascii() and api_key.isprintable()):
            raise InvalidError("the API key holds a line break, or a character that is not ASCII")
        if timeout is not None and not 0 < timeout < 1e9:
            raise InvalidError(
                f"the timeout is {timeout}, not a positive number of seconds or None"
            )
        self._api_key = api_key
        self._timeout = timeout

    def ask(self, path: str, body: Json) -> Json:
        with self._open(path, body, self._timeout) as response:
            return self._parse(response.read())

    def events(self, path: str, body: Json) -> Generator[Json, None, None]:
        """An event that the end of the connection cut short is left out."""
        with self._open(path, body, self._timeout) as response:
            if (kind := response.headers.get_content_type()) != "text/event-stream":
                raise ServerError(f"{self.url}{path} answered with {kind}, not a stream of events")
            lines: list[bytes] = []
            for line in response:
                if line.startswith(b"data:"):
                    lines.append(line.removeprefix(b"data:").strip())
                elif line in (b"\n", b"\r\n") and lines:
                    if lines != [b"[DONE]"]:
                        yield self._parse(b"\n".join(lines))
                    lines = []

    def is_healthy(self) -> bool:
        try:
            with self._open("/health", None, _HEALTH_TIMEOUT):
                return True
        except Broken:
            return False
        except ServerError as error:  # a proxy may hide the page
            return error.status is not None and error.status < 500

    @contextlib.contextmanager
    def _open(
        self, path: str, body: Json | None, timeout: float | None
    ) -> Iterator[http.client.HTTPResponse]:
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(
            self.url + path, data, {"Content-Type": "application/json"}
        )
        if self._api_key:
            request.add_unredirected_header("Authorization", f"Bearer {self._api_key}")
        try:
            try:
                with urllib.request.urlopen(request, timeout=timeout) as response:
                    yield response
            except urllib.error.HTTPError as error:
                with error:
                    raise self._refusal(error.code, error.read()) from None
        except (OSError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", None) or error
            if isinstance(cause, ssl.SSLCertVerificationError):
                raise ServerError(f"cannot trust {self.url}: {cause}") from None
            raise Broken(str(cause) or type(cause).__name__) from None

    def _parse(self, data: bytes) -> Json:
        answer = _json_object(data)
        if answer is None:
            raise ServerError(f"{self.url} sent {data[:_QUOTE_LIMIT]!r}, not a JSON object")
        if "error" in answer:
            raise self._refusal(None, data)
        return answer

    def _refusal(self, status: int | None, body: bytes) -> ServerError:
        """Within a stream, only the body has a status."""
        error = (_json_object(body) or {}).get("error") or body.decode(errors="replace")
        details: Json = error if isinstance(error, dict) else {"message": error}
        if status is None:
            status = details["code"] if isinstance(details.get("code"), int) else 500
        message = str(details.get("message", ""))[:_QUOTE_LIMIT]
        return ServerError(f"{self.url} answered {status}: {message!r}", status, details)


def _json_object(data: bytes) -> Json | None:
    try:
        value = json.loads(data)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def _check_url(url: str) -> str:
    try:
        parts = urllib.parse.urlsplit(url)
        is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_sound = False
    if is_sound and parts.username is not None:
        raise InvalidError("the URL holds a user name; pass api_key instead")
    is_plain = url.isascii() and url.isprintable() and not set(url) & set(" ?#")
    if not (is_sound and is_plain):
        raise InvalidError(f"the URL is {url!r}, not a server's root like 'http://127.0.0.1:8080'")
    return url.rstrip("/").removesuffix("/v1")
