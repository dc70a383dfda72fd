"""Views: arrays of any strides, as the entries that the runtime understands."""

import contextlib
import copy
import ctypes
import itertools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import NamedTuple, SupportsIndex

from concordia import _cuda, _runtime
from concordia._arrays import Arrays
from concordia._errors import InvalidError

_TABLE_LIMIT = 2**31


class _Axis(NamedTuple):
    length: int
    stride: int


_NO_AXIS = _Axis(1, 0)


class _Entry(NamedTuple):
    """Where an entry's rows lie, from its first element."""

    offsets: list[int]
    dims: list[_Axis]
    row_bytes: int


class View:
    """A sequence of entries, usually one per token, that lie along `axis` of some arrays.

    `arrays` is one array, or a list of them that are laid out alike. An entry holds each array's
    part in turn, in C order whatever the strides. In a paged pool, `block_axis` runs over the
    blocks and `axis` within one. A view keeps its arrays alive, and copies nothing.
    """

    def __init__(self, arrays: object, axis: int = 0, *, block_axis: int | None = None) -> None:
        self._arrays = Arrays(arrays if isinstance(arrays, list | tuple) else [arrays])
        layout = self._arrays.layout
        axes = list(map(_Axis, layout.shape, layout.strides)) or [_NO_AXIS]
        axis = _find_axis(axis, len(axes))

        # Without a block axis, each entry is a block.
        self._paged = block_axis is not None
        outer = axis if block_axis is None else _find_axis(block_axis, len(axes))
        if self._paged and outer == axis:
            raise InvalidError(f"axis and block_axis are both {axis}")
        self._block_stride = axes[outer].stride
        self._within = axes[axis] if self._paged else _NO_AXIS
        self._blocks: Sequence[int] = range(axes[outer].length)
        self._first = 0  # entries to skip in the first block
        self._count = len(self._blocks) * self._within.length

        others = [each for index, each in enumerate(axes) if index not in (axis, outer)]
        self._entry = _describe_entry(others, layout.itemsize)
        self._entry_bytes = (
            len(self._arrays.addresses) * layout.itemsize * math.prod(a.length for a in others)
        )

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        where = "device" if self._on_device else "host"
        return f"<concordia.View of {len(self)} entries of {self.entry_bytes} bytes on the {where}>"

    @property
    def entry_bytes(self) -> int:
        return self._entry_bytes

    @property
    def nbytes(self) -> int:
        return self._count * self._entry_bytes

    def __getitem__(self, entries: slice) -> "View":
        """A run of the entries, as in view[start:stop]."""
        if not isinstance(entries, slice) or entries.step not in (None, 1):
            raise TypeError("a view takes only slices with no step; take() picks any entries")
        chosen = range(self._count)[entries]
        if not chosen:
            return self._select((), 0, 0)
        per_block = self._within.length
        first_block, first = divmod(self._first + chosen.start, per_block)
        last_block = (self._first + chosen.stop - 1) // per_block
        return self._select(self._blocks[first_block : last_block + 1], first, len(chosen))

    def take(self, table: Iterable[SupportsIndex]) -> "View":
        """The blocks that a block table names, in its order. With no block_axis, the entries."""
        if self._first or self._count != len(self._blocks) * self._within.length:
            raise InvalidError("the view has been cut within a block; take() first, then slice")
        limit = len(self._blocks)
        blocks = [self._blocks[_runtime.unsigned(index, "block", limit)] for index in table]
        return self._select(blocks, 0, len(blocks) * self._within.length)

    def _select(self, blocks: Sequence[int], first: int, count: int) -> "View":
        view = copy.copy(self)
        view._blocks, view._first, view._count = blocks, first, count
        return view

    @property
    def _on_device(self) -> bool:
        return self._arrays.layout.on_device

    def _in_context(self) -> contextlib.AbstractContextManager[None]:
        if self._on_device and self.nbytes:
            return _cuda.entered(self._arrays.context)
        return contextlib.nullcontext()

    def _check_fillable(self) -> None:
        if not self._arrays.writable:
            raise InvalidError("cannot restore into an array that is read-only")
        repeats = not isinstance(self._blocks, range) and len(set(self._blocks)) < len(self._blocks)
        if self.nbytes and (repeats or _may_overlap(self._arrays)):
            raise InvalidError(
                "cannot restore into elements that share memory, as those of a broadcast array do, "
                "or of an array or block that is listed twice"
            )

    def _native(self) -> _runtime.View:
        self._arrays.check_in_place()
        native = _runtime.View(ctypes.sizeof(_runtime.View), _runtime.MEMORY_HOST, row_bytes=1)
        bases = [0]
        if self.nbytes:
            native.memory = _runtime.MEMORY_DEVICE if self._on_device else _runtime.MEMORY_HOST
            native.entry_count = self._count
            offsets, dims, native.row_bytes = self._entry
            for index, dim in enumerate(dims):
                native.dims[index] = tuple(dim)
            origin = self._place_entries(native)
            bases = [base + origin + each for base in self._arrays.addresses for each in offsets]
        native.base_count = len(bases)
        native.bases = (ctypes.c_uint64 * len(bases))(*bases)
        return native

    def _place_entries(self, native: _runtime.View) -> int:
        """Says where each entry lies, from an origin that it returns."""
        blocks, stride, within = self._blocks, self._block_stride, self._within
        if within.length == 1 and isinstance(blocks, range) and (stride > 0 or len(blocks) == 1):
            native.entry_stride = max(stride, 0)
            return blocks[0] * stride
        if stride > 0 and self._first == 0 and (within.stride > 0 or within.length == 1):
            native.block_entries, native.block_stride = within.length, stride
            native.entry_stride = max(within.stride, 0)
            if isinstance(blocks, range):
                return blocks[0] * stride
            native.blocks = _table(blocks)
            return 0

        # The runtime's strides are positive and its blocks whole, but a table can say anything.
        places = [
            blocks[entry // within.length] * stride + entry % within.length * within.stride
            for entry in range(self._first, self._first + self._count)
        ]
        origin, unit = min(places), math.gcd(stride, within.stride) or 1
        native.block_entries, native.block_stride = 1, unit
        native.blocks = _table([(place - origin) // unit for place in places])
        return origin


def as_view(data: object) -> View:
    return data if isinstance(data, View) else View(data)


def _find_axis(axis: int, count: int) -> int:
    if not -count <= operator.index(axis) < count:
        raise InvalidError(f"there is no axis {axis} in an array that has {count}")
    return axis % count


def _table(blocks: Sequence[int]) -> "ctypes.Array[ctypes.c_int32]":
    if max(blocks) >= _TABLE_LIMIT:
        raise InvalidError("the view needs a block table, and has too many entries for one")
    return (ctypes.c_int32 * len(blocks))(*blocks)


def _describe_entry(axes: Sequence[_Axis], itemsize: int) -> _Entry:
    merged = [_Axis(itemsize, 1)]  # innermost first, starting with the row
    for axis in reversed(axes):
        inner = merged[-1]
        if axis.stride == inner.length * inner.stride:
            merged[-1] = _Axis(inner.length * axis.length, inner.stride)
        elif axis.length != 1:
            merged.append(axis)
    row, *outer = merged

    # What the runtime's few, forward dimensions cannot say becomes further bases.
    dims: list[_Axis] = []
    while outer and outer[0].stride >= 0 and len(dims) < _runtime.VIEW_DIMS:
        dims.insert(0, outer.pop(0))
    offsets = [0]
    for axis in outer:
        offsets = [index * axis.stride + each for index in range(axis.length) for each in offsets]
    return _Entry(offsets, dims, row.length)


def _may_overlap(arrays: Arrays) -> bool:
    """Between two arrays, it sees only those that start within each other's first row."""
    shape, strides, itemsize, _ = arrays.layout
    reach = row_bytes = itemsize
    for stride, length in sorted(zip(map(abs, strides), shape, strict=True)):
        if length > 1 and stride < reach:
            return True
        if stride == row_bytes:
            row_bytes *= length
        reach += stride * (length - 1)
    return any(b - a < row_bytes for a, b in itertools.pairwise(sorted(arrays.addresses)))
