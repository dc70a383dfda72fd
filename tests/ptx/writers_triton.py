"""Prints the PTX that Triton makes of a kernel like that of writers.cu. It needs no GPU."""

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


@triton.jit
def writers(memory):
    lanes = tl.arange(0, 64)
    own = memory + lanes * 65536
    first = tl.load(own)
    tl.store(own + 5000, first + 1, mask=lanes % 3 == 0)
    tl.store(memory + 8192 + tl.arange(0, 1024), tl.arange(0, 1024))
    tl.atomic_add(own + 12288, lanes + 1)
    for i in range(tl.max(first % 4, 0) + 4):
        tl.store(own + 16384 + 3000 * i, first + i)


aligned = {(0,): [["tt.divisibility", 16]]}
source = triton.compiler.ASTSource(writers, {"memory": "*i32"}, attrs=aligned)
print(triton.compile(source, GPUTarget("cuda", 90, 32), {"num_warps": 2}).asm["ptx"])
