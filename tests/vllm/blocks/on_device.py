"""One life of a rank with pools on the device. Usage: on_device.py start|save|load LAYOUT..."""

import json
import os
import signal
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "python"))

import gpu
import numpy as np
from concordia.vllm._pool import Pool
from concordia.vllm._protocol import Block, Plan
from concordia.vllm._rank import Rank
from gpu import cu, ok
from pools import IDENTITY, allocate

STEPS = [[5, 2, 7], [2], [0, 5]]  # the blocks that each fills; later ones reuse the first's


def open_rank(layout, memory, layers, stream):
    pool = Pool([gpu.CudaArray(memory, layer, stream) for layer in layers], layers.shape[1])
    rank = Rank(pool, IDENTITY._replace(rank=layout))
    rank.warm_up()
    return rank


def save(layout, stream):
    host, layers = allocate(layout, 8, seed=99)
    pool = gpu.Memory(host)
    forward_passes = [gpu.Memory(allocate(layout, 8, step)[0]) for step in range(len(STEPS))]
    rank = open_rank(layout, pool, layers, stream)
    for step, blocks in enumerate(STEPS):
        ok(cu.cuMemcpyDtoDAsync(pool.address, forward_passes[step].address, host.nbytes, stream))
        rank.save(Plan(saves=[Block(f"{step}/{index}", index) for index in blocks]))
        pool.fill(0xEE, stream)  # as another request would, with no wait in between
    cu.cuStreamSynchronize(stream)
    rank._store.names()  # waits for the seals
    return rank


def load(layout, stream):
    """Into other blocks of a larger pool. Says which came back."""
    host, layers = allocate(layout, 11, seed=98)
    pool = gpu.Memory(host)
    rank = open_rank(layout, pool, layers, stream)
    names = sorted(rank.take_report().found)
    blocks = [Block(name, 10 - index) for index, name in enumerate(names)]
    assert rank.load(Plan(loads={"request": blocks})) == []
    for name, target in blocks:
        step, source = map(int, name.split("/"))
        layers[:, target] = allocate(layout, 8, step)[1][:, source]
    assert np.array_equal(pool.download(), host)
    rank.close()
    return names


def main(action, *layouts):
    ok(cu.cuInit(0))
    ok(cu.cuCtxSetCurrent(ok(cu.cuDevicePrimaryCtxRetain(0))))
    stream = gpu.new_stream()
    if action == "start":
        host, layers = allocate(*layouts, 8, seed=0)
        print(open_rank(*layouts, gpu.Memory(host), layers, stream).take_report().failure)
    elif action == "load":
        print(json.dumps([load(layout, stream) for layout in layouts]))
    else:
        _open_until_killed = [save(layout, stream) for layout in layouts]
        os.kill(os.getpid(), signal.SIGKILL)


main(*sys.argv[1:])
