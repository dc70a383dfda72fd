"""Random views of arrays of random strides, each with what NumPy says that it holds."""

import numpy as np
from concordia import View

POOL_BYTES = 1 << 15


class Layout:
    """One or two arrays, laid out alike in a pool of bytes, and some of their entries."""

    def __init__(self, random, may_overlap):
        self.dtype = random.choice(["u1", "u2", "u4", "u8", "V16"])
        rank = random.randint(1, 6)
        self.whole_shape = [random.randint(1, 7 if rank < 4 else 3) for _ in range(rank)]
        self.cuts = tuple(
            slice(None, None, random.choice([1, 1, 1, 2, -1, -2])) for _ in range(rank)
        )
        self.order = random.sample(range(rank), rank) if random.random() < 0.6 else range(rank)
        self.strides = None
        if may_overlap and random.random() < 0.4:
            self.strides = [random.choice([0, 0, 1, 3, 16]) for _ in range(rank)]
        self.array_count = random.randint(1, 2)
        self.axis, *others = random.sample(range(rank), rank)
        self.block_axis = others[0] if others and random.random() < 0.5 else None

        shape = self.arrays(np.zeros(POOL_BYTES, "u1"))[0].shape
        blocks = range(shape[self.axis if self.block_axis is None else self.block_axis])
        self.table = None
        if random.random() < 0.5:
            choose = random.choices if may_overlap else random.sample
            self.table = choose(blocks, k=random.randint(1, len(blocks)))
        self.runs = [
            slice(random.choice([None, 0, 1, 2, -3]), random.choice([None, None, 5, -1]))
            for _ in range(random.randint(0, 2))
        ]

    def __repr__(self):
        return repr(vars(self))

    def arrays(self, pool):
        arrays = []
        for index in range(self.array_count):
            start = index * POOL_BYTES // 2
            array = np.ndarray(self.whole_shape, self.dtype, pool, start, self.strides)
            arrays.append(array[self.cuts].transpose(self.order))
        return arrays

    def view(self, pool, wrap=lambda array: array):
        view = View(list(map(wrap, self.arrays(pool))), self.axis, block_axis=self.block_axis)
        if self.table is not None:
            view = view.take(self.table)
        for run in self.runs:
            view = view[run]
        return view

    def entries(self, pool):
        """For each entry, its part of each array."""
        axes = [self.axis] if self.block_axis is None else [self.block_axis, self.axis]
        moved = [np.moveaxis(array, axes, range(len(axes))) for array in self.arrays(pool)]
        blocks = range(len(moved[0])) if self.table is None else self.table
        within = list(np.ndindex(moved[0].shape[1 : len(axes)]))
        places = [(block, *rest, ...) for block in blocks for rest in within]
        for run in self.runs:
            places = places[run]
        return [[array[place] for array in moved] for place in places]

    def bytes_of(self, pool):
        return b"".join(part.tobytes() for entry in self.entries(pool) for part in entry)

    def copy(self, source, target):
        for old, new in zip(self.entries(source), self.entries(target), strict=True):
            for old_part, new_part in zip(old, new, strict=True):
                new_part[...] = old_part


def random_pool(random):
    return np.frombuffer(bytearray(random.randbytes(POOL_BYTES)), "u1")
