"""State dictionaries as one object, with no pickle.

It holds a little-endian u64, as many bytes of JSON, and the bytes of each tensor in turn. In the
JSON, whatever is not a number, a str, a bool, None or a list is {KIND: CONTENT}.
"""

import collections
import json
from typing import Any

import numpy
import torch

from concordia import Store
from concordia.transformers._refusals import refusal
from concordia.transformers._tensors import dtype_name, dtype_named, flat_bytes

_LENGTH_BYTES = 8


class Encoded:
    """It refers to the tree's tensors, and copies none until it is written."""

    def __init__(self, tree: object) -> None:
        self._tensors: list[torch.Tensor] = []
        self._text = json.dumps(self._encode(tree), separators=(",", ":")).encode()

    def _encode(self, value: Any) -> object:
        kind = type(value)
        if value is None or kind in (bool, int, float, str):
            return value
        if kind is list:
            return [self._encode(each) for each in value]
        if kind is tuple:
            return {"tuple": self._encode(list(value))}
        if isinstance(value, dict):
            pairs = self._encode([list(pair) for pair in value.items()])
            return {"counter" if kind is collections.Counter else "dict": pairs}
        if kind is bytes:
            return {"bytes": value.hex()}
        if isinstance(value, numpy.ndarray | numpy.generic) and value.dtype.kind in "biufc":
            content = [value.dtype.str, value.shape, value.tobytes().hex()]
            return {"array" if kind is numpy.ndarray else "scalar": content}
        if isinstance(value, torch.Tensor) and type(value.detach()) is torch.Tensor:
            if value.layout is not torch.strided:
                raise refusal(f"training whose state holds a tensor of the layout {value.layout}")
            self._tensors.append(value)
            return {"tensor": [dtype_name(value.dtype), value.shape]}
        raise refusal(f"training whose state holds a {kind.__name__}, which only pickle could save")

    def write(self, store: Store, name: str) -> None:
        store.write(name, len(self._text).to_bytes(_LENGTH_BYTES, "little") + self._text)
        offset = _LENGTH_BYTES + len(self._text)
        for tensor in self._tensors:
            if tensor.numel():
                store.write(name, flat_bytes(tensor), offset)
                offset += tensor.nbytes
        store.truncate(name, offset)


def read(store: Store, name: str) -> Any:
    """Its tensors are on the CPU."""
    length = int.from_bytes(store.read(name, 0, _LENGTH_BYTES), "little")
    offset = _LENGTH_BYTES + length

    def decode(tagged: dict[str, Any]) -> object:
        nonlocal offset
        ((kind, content),) = tagged.items()
        if kind == "tensor":
            tensor = torch.empty(content[1], dtype=dtype_named(content[0]), device="cpu")
            if tensor.numel():
                store.read_into(name, flat_bytes(tensor), offset)
                offset += tensor.nbytes
            return tensor
        if kind in ("array", "scalar"):
            array = numpy.frombuffer(bytearray.fromhex(content[2]), content[0]).reshape(content[1])
            return array if kind == "array" else array[()]
        if kind == "counter":
            return collections.Counter(dict(content))
        makers: dict[str, Any] = {"tuple": tuple, "dict": dict, "bytes": bytes.fromhex}
        return makers[kind](content)

    return json.loads(store.read(name, _LENGTH_BYTES, length), object_hook=decode)
