"""Greedy decoding with a small transformer in tinygrad, checked against NumPy at every step.

TinyJit turns a step into an explicit graph, and updates its nodes for each token and position.
"""

import numpy as np
from results import report
from tinygrad import Tensor, TinyJit, Variable, dtypes

VOCABULARY, WIDTH, HEADS, LAYERS, CONTEXT, STEPS = 48, 32, 2, 2, 64, 20
HEAD = WIDTH // HEADS
SHAPES = {"query": (WIDTH, WIDTH), "key": (WIDTH, WIDTH), "value": (WIDTH, WIDTH),
          "out": (WIDTH, WIDTH), "up": (WIDTH, 2 * WIDTH), "down": (2 * WIDTH, WIDTH)}

random = np.random.default_rng(1)


def matrix(rows, columns):
    return (random.standard_normal((rows, columns)) / rows**0.5).astype(np.float32)


class Model:
    def __init__(self, embedding, positions, layers):
        self.embedding, self.positions = Tensor(embedding).realize(), Tensor(positions).realize()
        self.layers = [{name: Tensor(w).realize() for name, w in layer.items()} for layer in layers]
        self.caches = [Tensor.zeros(2, CONTEXT, HEADS, HEAD).contiguous().realize() for _ in layers]

    @staticmethod
    def normal(x):
        return (x * (x.square().mean(-1, keepdim=True) + 1e-5).rsqrt()).contiguous()

    def step(self, token, position):
        x = (self.embedding[token] + self.positions[position:position + 1]).contiguous()
        for layer, cache in zip(self.layers, self.caches):
            normal = self.normal(x)
            query, key, value = ((normal @ layer[name]).reshape(1, HEADS, HEAD)
                                 for name in ("query", "key", "value"))
            cache[:, position:position + 1].assign(Tensor.stack(key, value)).realize()
            keys, values = (cache[side, :position + 1].transpose(0, 1) for side in (0, 1))
            attended = query.transpose(0, 1).scaled_dot_product_attention(keys, values)
            x = (x + attended.reshape(1, WIDTH) @ layer["out"]).contiguous()
            x = (x + (self.normal(x) @ layer["up"]).silu() @ layer["down"]).contiguous()
        return (self.normal(x) @ self.embedding.T).realize()


def reference_logits(embedding, positions, layers, tokens):
    """Those of the last token, computed from the whole text with no cache."""

    def normal(x):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5)

    x = embedding[tokens].astype(np.float64) + positions[:len(tokens)]
    for layer in layers:
        query, key, value = ((normal(x) @ layer[name]).reshape(-1, HEADS, HEAD).swapaxes(0, 1)
                             for name in ("query", "key", "value"))
        weights = np.tril(np.exp(query @ key.swapaxes(1, 2) / HEAD**0.5))
        attended = weights / weights.sum(-1, keepdims=True) @ value
        x = x + attended.swapaxes(0, 1).reshape(-1, WIDTH) @ layer["out"]
        up = normal(x) @ layer["up"]
        x = x + up / (1 + np.exp(-up)) @ layer["down"]
    return normal(x)[-1:] @ embedding.T


def decode():
    weights = (matrix(VOCABULARY, WIDTH), matrix(CONTEXT, WIDTH),
               [{name: matrix(*shape) for name, shape in SHAPES.items()} for _ in range(LAYERS)])
    step = TinyJit(Model(*weights).step)
    tokens = [7]
    for position in range(STEPS):
        token = Tensor(tokens[-1:], dtype=dtypes.int32).realize()
        logits = step(token, Variable("position", 0, CONTEXT - 1).bind(position)).numpy()
        report(f"logits {position}", logits, reference_logits(*weights, tokens), tolerance=1e-4)
        tokens.append(int(logits.argmax()))
    print("tokens", tokens)


def multiply_halves():
    """At this size tinygrad uses the tensor cores."""
    left, right = (matrix(32, 32).astype(np.float16) for _ in range(2))
    product = Tensor(left).matmul(Tensor(right), dtype=dtypes.float32).numpy()
    report("product of halves", product, left.astype(np.float64) @ right, tolerance=1e-5)


if __name__ == "__main__":
    decode()
    multiply_halves()
