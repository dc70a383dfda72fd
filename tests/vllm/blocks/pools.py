"""KV pools as vLLM lays them out: one allocation, seen as a strided array for each layer."""

import numpy as np
from concordia.vllm._folder import Identity

IDENTITY = Identity("a" * 64, "b" * 64, "0.0", "test")
LAYOUTS = ["LBHNC", "LBNHC", "LHBNC", "BLHNC", "BLNHC", "BHLNC"]


def allocate(layout, blocks, seed):
    """Returns the allocation, and its [layers, blocks, heads, tokens, content]."""
    sizes = {"L": 3, "B": blocks, "H": 2, "N": 16, "C": 64}
    shape = [sizes[axis] for axis in layout]
    memory = np.random.default_rng(seed).integers(0, 1 << 16, shape, "u2")
    return memory, memory.transpose([layout.index(axis) for axis in "LBHNC"])
