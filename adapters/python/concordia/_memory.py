"""What is known of an array's memory, whichever library made it."""

from collections.abc import Sequence
from typing import NamedTuple


class Layout(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes
    itemsize: int
    on_device: bool


class Memory(NamedTuple):
    address: int  # of the element whose indices are all 0
    layout: Layout
    writable: bool
    owner: object  # keeps the memory allocated
    holds_indices: bool = False  # whether its elements are known to be signed integers


def dense_strides(shape: Sequence[int], itemsize: int) -> tuple[int, ...]:
    strides = []
    for count in reversed(shape):
        strides.append(itemsize)
        itemsize *= count
    return tuple(reversed(strides))
