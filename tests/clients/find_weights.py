"""Fails if a store has a model's weights. Usage: find_weights.py SAFETENSORS STORE"""

import sys
from pathlib import Path

from tiny_llama import WIDTH

PIECE = 16
ONE_ROW = 4 * WIDTH // PIECE  # the last token's embedding, which a kernel has copied

model, store = (Path(name).read_bytes() for name in sys.argv[1:])
start = 8 + int.from_bytes(model[:8], "little")
pieces = {model[at:at + PIECE] for at in range(start, len(model) - PIECE + 1, 4)}
found = sum(store[at:at + PIECE] in pieces for at in range(0, len(store), PIECE))
print(f"{found * PIECE} bytes of {len(model) - start} are in the store")
sys.exit(not 0 < found <= ONE_ROW)
