"""Streams a completion across a server's crashes, with no token lost or repeated.

When the stream breaks, the prompt is sent again with the tokens received so far.
"""

from collections.abc import Sequence
from typing import Any

from concordia.client._completion import Completion, Token
from concordia.client._http import Server, ServerError
from concordia.client._llama import LlamaRequest
from concordia.client._vllm import VllmRequest

__all__ = ["Completion", "ServerError", "Token", "llama_completion", "vllm_completion"]


def llama_completion(
    url: str,
    prompt: str | Sequence[int],
    *,
    stop: str | Sequence[str] | None = None,
    api_key: str | None = None,
    patience: float = 600,
    timeout: float | None = None,
    **parameters: Any,
) -> Completion:
    """Streams from llama-server's /completion, to which it passes `parameters`.

    `url` is the server's root. After `patience` seconds of failures with no new token it raises
    ServerError. A server that is silent for `timeout` seconds counts as one such failure.
    """
    server = Server(url, api_key, timeout)
    return Completion(server, LlamaRequest(server, prompt, parameters), stop, patience)


def vllm_completion(
    url: str,
    prompt: str | Sequence[int],
    *,
    stop: str | Sequence[str] | None = None,
    api_key: str | None = None,
    patience: float = 600,
    timeout: float | None = None,
    **parameters: Any,
) -> Completion:
    """The same from vLLM's /v1/completions."""
    server = Server(url, api_key, timeout)
    request = VllmRequest(server, prompt, parameters, has_stop_strings=bool(stop))
    return Completion(server, request, stop, patience)
