"""A Transformers cache in the log: token-major, in one object for each group of like tensors.

A DynamicCache moves at every step, so no region could follow it. On a GPU, PyTorch gathers the new
positions and copies them to the host. That serves a model that is spread over several, and the loop
waits for the device at every token anyway.
"""

import ctypes
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from concordia import Store, View, _runtime
from concordia.transformers._refusals import check_cache, refusal
from concordia.transformers._tensors import dtype_name, dtype_named

_GATHER_BYTES = 32 << 20


class Group(NamedTuple):
    """A position's entry is [member][batch][heads][head size]. With a window, entries form a ring."""

    members: list[tuple[int, str]]  # a layer, and "keys" or "values"
    shape: tuple[int, int, int]
    dtype: str
    device: str
    window: int | None

    def runs(self, first: int, end: int, most: int) -> Iterator[tuple[int, int, int]]:
        """The position, entry and length of each run that holds these positions, if any does."""
        ring = self.window or end
        position = max(first, end - ring)
        while position < end:
            count = min(end - position, ring - position % ring, most)
            yield position, position % ring, count
            position += count

    @property
    def entry_bytes(self) -> int:
        batch, heads, size = self.shape
        return len(self.members) * batch * heads * size * dtype_named(self.dtype).itemsize


def length_of(cache: Any) -> int:
    return int(cache.get_seq_length())


def _filled(cache: Any) -> Iterator[tuple[int, Any]]:
    """Layers that share another's keys and values have none."""
    return ((index, layer) for index, layer in enumerate(cache.layers) if layer.keys is not None)


def window_of(layer: Any) -> int | None:
    """How many positions a sliding layer holds at most."""
    if not getattr(layer, "is_sliding", False):
        return None
    return int(layer.max_cache_len if layer.is_compileable else layer.sliding_window - 1)


def shape_of(cache: Any, longest: int) -> object:
    """What decides which positions it holds, as far as `longest` goes."""
    return type(cache), [min(window_of(layer) or longest, longest) for layer in cache.layers]


def contents(cache: Any) -> list[torch.Tensor]:
    length = length_of(cache)
    layers = _filled(cache) if length else ()
    return [each[:, :, :length] for _, layer in layers for each in (layer.keys, layer.values)]


def groups_of(cache: Any) -> list[Group]:
    check_cache(cache)
    length = length_of(cache)
    members: dict[tuple[Any, ...], list[tuple[int, str]]] = {}
    for index, layer in _filled(cache):
        for part in "keys", "values":
            tensor, window = getattr(layer, part), window_of(layer)
            is_regular = tensor.dim() == 4 and tensor.shape[2] >= min(length, window or length)
            if not is_regular or int(layer.get_seq_length()) != length:
                raise refusal(f"a cache whose layer {index} has not one entry for each position")
            batch, heads, _, size = tensor.shape
            key = (batch, heads, size), dtype_name(tensor.dtype), str(tensor.device), window
            members.setdefault(key, []).append((index, part))
    if not members:
        raise refusal("a model that leaves its cache empty")
    return [Group(each, *key) for key, each in members.items()]


def write(store: Store, name: str, group: Group, cache: Any, first: int, length: int) -> None:
    """Logs the positions from `first` on, of a cache that has seen `length`."""
    layers, entry_bytes = cache.layers, group.entry_bytes
    tensors = [getattr(layers[index], part) for index, part in group.members]
    slid = max(length - tensors[0].shape[2], 0)
    for position, entry, count in group.runs(first, length, _GATHER_BYTES // entry_bytes or 1):
        at = position - slid
        if view := _in_place(group, tensors, at, count):
            store._handle.call(_runtime.write_view, name.encode(), entry * entry_bytes, view)
        else:
            gathered = torch.stack([tensor.narrow(2, at, count) for tensor in tensors])
            store.write(name, View(gathered.cpu(), axis=3), entry * entry_bytes)


def _in_place(
    group: Group, tensors: Sequence[torch.Tensor], at: int, count: int
) -> _runtime.View | None:
    """For host tensors that are laid out alike. To make a View of them at every step, or to slice
    each, would take longer than all the rest of logging."""
    layouts = {(tensor.is_cpu, tensor.dtype, tensor.shape, tensor.stride()) for tensor in tensors}
    is_cpu, dtype, (batch, heads, held, size), strides = layouts.pop()
    assert (batch, heads, size) == tuple(group.shape) and 0 <= at <= held - count
    if layouts or not is_cpu or strides[3] != 1:
        return None
    batch_stride, head_stride, entry_stride, itemsize = (each * dtype.itemsize for each in strides)
    bases = [tensor.data_ptr() + at * entry_stride for tensor in tensors]
    return _runtime.View(
        ctypes.sizeof(_runtime.View),
        _runtime.MEMORY_HOST,
        base_count=len(bases),
        bases=(ctypes.c_uint64 * len(bases))(*bases),
        row_bytes=size * itemsize,
        entry_count=count,
        entry_stride=entry_stride,
        dims=((batch, batch_stride), (heads, head_stride)),
    )


def read(store: Store, name: str, group: Group, length: int) -> torch.Tensor:
    """The entries that are still held, oldest first."""
    held = min(length, group.window or length)
    shape = held, len(group.members), *group.shape
    entries = torch.empty(shape, dtype=dtype_named(group.dtype), device="cpu")
    for position, entry, count in group.runs(0, length, held):
        run = entries.narrow(0, position - (length - held), count)
        store.read_into(name, run, entry * group.entry_bytes)
    return entries


def fill(cache: Any, groups: Sequence[Group], entries: Sequence[torch.Tensor], length: int) -> None:
    """Gives each layer its positions as a prefill would, so that it does its own bookkeeping."""
    if length_of(cache):
        cache.reset()
    logged = {
        (index, part): (held[:, place], group.device)
        for group, held in zip(groups, entries, strict=True)
        for place, (index, part) in enumerate(group.members)
    }
    for index in sorted({index for index, _ in logged}):
        keys, values = (_states(*logged[index, part], length) for part in ("keys", "values"))
        cache.update(keys, values, index)


def _states(held: torch.Tensor, device: str, length: int) -> torch.Tensor:
    """Zeros stand for the positions that have left a sliding window."""
    count, batch, heads, size = held.shape
    states = torch.zeros(batch, heads, length, size, dtype=held.dtype, device=device)
    states[:, :, length - count :] = held.movedim(0, 2)
    return states
