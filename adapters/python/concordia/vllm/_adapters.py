"""Which LoRA weights a request runs with. The scheduler is told only a number and a path."""

from pathlib import Path
from typing import Any

from concordia.vllm._files import Weights, digest_of
from concordia.vllm._protocol import Unprotected


class Adapters:
    def __init__(self, started_ns: int) -> None:
        self._started_ns = started_ns
        self._weights: dict[str, Weights] = {}  # by path
        self._paths: dict[int, str] = {}  # by number
        self._confused: set[str] = set()

    def digest(self, lora: Any) -> str:
        path = lora.lora_path
        # Workers go by the number, so either path's requests may now get the other's weights.
        if (earlier := self._paths.setdefault(lora.lora_int_id, path)) != path:
            self._confused |= {earlier, path}
        if path not in self._weights:
            self._weights[path] = Weights(Path(path).expanduser(), self._started_ns)
        return digest_of([self._weights[path].digest, lora.is_3d_lora_weight])

    def check(self, lora: Any) -> None:
        """Before each use: a worker reads an adapter again after making room for others."""
        if lora.lora_path in self._confused:
            raise Unprotected(f"{lora.lora_path!r} shares its lora_int_id with another adapter")
        self._weights[lora.lora_path].check_unchanged()
