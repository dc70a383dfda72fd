"""Writes a two-layer Llama model with random weights. Usage: tiny_llama.py FOLDER SEED"""

import json
import sys
from pathlib import Path

import numpy as np

WIDTH, INNER, KV, VOCABULARY, LAYERS = 32, 64, 16, 96, 2
CONFIG = {"hidden_size": WIDTH, "intermediate_size": INNER, "num_hidden_layers": LAYERS,
          "num_attention_heads": 2, "num_key_value_heads": 1, "vocab_size": VOCABULARY,
          "rms_norm_eps": 1e-5, "rope_theta": 10000.0}
LAYER = {"input_layernorm": [WIDTH], "post_attention_layernorm": [WIDTH],
         "self_attn.q_proj": [WIDTH, WIDTH], "self_attn.k_proj": [KV, WIDTH],
         "self_attn.v_proj": [KV, WIDTH], "self_attn.o_proj": [WIDTH, WIDTH],
         "mlp.gate_proj": [INNER, WIDTH], "mlp.up_proj": [INNER, WIDTH],
         "mlp.down_proj": [WIDTH, INNER]}
SHAPES = {"embed_tokens": [VOCABULARY, WIDTH], "norm": [WIDTH]} | {
    f"layers.{layer}.{name}": shape for layer in range(LAYERS) for name, shape in LAYER.items()}


def write(folder, seed):
    random = np.random.default_rng(seed)
    index, data = {}, b""
    for name, shape in SHAPES.items():
        weight = random.normal(len(shape) == 1, 0.2, shape).astype(np.float32).tobytes()
        index[f"model.{name}.weight"] = {"dtype": "F32", "shape": shape,
                                         "data_offsets": [len(data), len(data) + len(weight)]}
        data += weight
    header = json.dumps(index).encode()
    header += b" " * (-len(header) % 8)
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(CONFIG))
    (folder / "model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + data)


if __name__ == "__main__":
    write(Path(sys.argv[1]), int(sys.argv[2]))
