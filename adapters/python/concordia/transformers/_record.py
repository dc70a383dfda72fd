"""One generation's objects: generate/NAME/SERIAL.log, and SERIAL.kv0 and so on for its cache.

The log holds, in little-endian order:

    u32   resumptions that have not yet led to a token
    u32   the length of the header, which follows: JSON
    for each random generator: u8 whether it has been drawn from, and its state
    for each step: u32 the cache's length, and for each row i32 the token and u8 whether it is done
"""

import json
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from concordia import Store
from concordia.transformers import _kv
from concordia.transformers._fingerprint import Fingerprint
from concordia.transformers._tensors import from_bytes, to_bytes

LOG = ".log"

_PREAMBLE = struct.Struct("<II")


class Step(NamedTuple):
    cached: int
    tokens: Sequence[int]
    done: Sequence[bool]


def _step_format(rows: int) -> struct.Struct:
    return struct.Struct(f"<I{rows}i{rows}?")


class Record:
    """What the log holds, or will once write() has been sealed."""

    def __init__(self, stem: str, fingerprint: Fingerprint) -> None:
        self.stem = stem
        self.fingerprint = fingerprint
        self.fruitless_resumptions = 0
        self.groups: list[_kv.Group] = []
        self.steps: list[Step] = []
        self._states: list[bytes] = []
        self._is_drawn: list[bool] = []
        self._states_offset = 0

    @classmethod
    def read(cls, store: Store, stem: str) -> "Record":
        data = store.read(stem + LOG)
        resumptions, length = _PREAMBLE.unpack_from(data)
        offset = _PREAMBLE.size + length
        header = json.loads(data[_PREAMBLE.size : offset])
        record = cls(stem, header["fingerprint"])
        record.fruitless_resumptions = resumptions
        record.groups = [_kv.Group(**group) for group in header["groups"]]
        record._states_offset = offset
        for size in header["generators"]:
            record._is_drawn.append(bool(data[offset]))
            record._states.append(data[offset + 1 : offset + 1 + size])
            offset += 1 + size
        rows = header["rows"]
        for cached, *values in _step_format(rows).iter_unpack(data[offset:]):
            record.steps.append(Step(cached, values[:rows], values[rows:]))
        return record

    @property
    def is_finished(self) -> bool:
        return bool(self.steps) and all(self.steps[-1].done)

    @property
    def kv_objects(self) -> list[str]:
        return [f"{self.stem}.kv{index}" for index in range(len(self.groups))]

    @property
    def objects(self) -> list[str]:
        return [self.stem + LOG, *self.kv_objects]

    def begin(self, generators: Sequence[torch.Generator]) -> None:
        self._states = [to_bytes(generator.get_state()) for generator in generators]
        self._is_drawn = [False] * len(generators)

    def add(self, step: Step, generators: Sequence[torch.Generator]) -> list[int]:
        """Returns the generators that the step has drawn from."""
        self.steps.append(step)
        drawn = []
        for index, generator in enumerate(generators):
            if (state := generator.get_state().numpy().tobytes()) != self._states[index]:
                self._states[index], self._is_drawn[index] = state, True
                drawn.append(index)
        return drawn

    def restore_generators(self, generators: Sequence[torch.Generator]) -> None:
        """One that the generation never drew from is the program's own business."""
        for index, generator in enumerate(generators):
            if self._is_drawn[index]:
                generator.set_state(from_bytes(self._states[index]))
            else:
                self._states[index] = to_bytes(generator.get_state())

    def write_log(self, store: Store) -> None:
        header = json.dumps(
            {
                "fingerprint": self.fingerprint,
                "groups": [group._asdict() for group in self.groups],
                "generators": [len(state) for state in self._states],
                "rows": len(self.steps[0].tokens),
            },
            separators=(",", ":"),
        ).encode()
        self._states_offset = _PREAMBLE.size + len(header)
        slots = map(self._slot, range(len(self._states)))
        parts = _PREAMBLE.pack(0, len(header)), header, *slots, *map(self._packed, self.steps)
        store.write(self.stem + LOG, b"".join(parts))

    def write_last_step(self, store: Store, drawn: Sequence[int]) -> None:
        for index in drawn:
            offset = self._states_offset + index + sum(map(len, self._states[:index]))
            store.write(self.stem + LOG, self._slot(index), offset)
        store.append(self.stem + LOG, self._packed(self.steps[-1]))

    def write_resumptions(self, store: Store, count: int) -> None:
        store.write(self.stem + LOG, count.to_bytes(4, "little"))

    def write_cache(self, store: Store, cache: Any, first: int) -> None:
        for name, group in zip(self.kv_objects, self.groups, strict=True):
            _kv.write(store, name, group, cache, first, self.steps[-1].cached)

    def read_cache(self, store: Store) -> list[torch.Tensor]:
        pairs = zip(self.kv_objects, self.groups, strict=True)
        return [_kv.read(store, name, group, self.steps[-1].cached) for name, group in pairs]

    def _slot(self, index: int) -> bytes:
        return bytes([self._is_drawn[index]]) + self._states[index]

    @staticmethod
    def _packed(step: Step) -> bytes:
        return _step_format(len(step.tokens)).pack(step.cached, *step.tokens, *step.done)
