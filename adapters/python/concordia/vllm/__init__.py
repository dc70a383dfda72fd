"""A KV connector for vLLM, which loads it by name. docs/vllm.md is the manual."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from concordia.vllm._connector import ConcordiaConnector

__all__ = ["ConcordiaConnector"]


def __getattr__(name: str) -> object:
    """Only the connector itself needs vLLM."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from concordia.vllm import _idle

    if _idle.is_other_release():
        return _idle.IdleConnector
    from concordia.vllm._connector import ConcordiaConnector

    return ConcordiaConnector
