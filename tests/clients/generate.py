"""Samples from a Llama model with tinygrad's own transformer. It knows nothing of Concordia.

Usage: generate.py MODEL_FOLDER PROMPT_FILE TOKENS [SEED]

The folder is as Hugging Face publishes it, and the prompt is token ids. With no seed, tinygrad takes
one from the clock.
"""

import itertools
import json
import sys
from pathlib import Path

from tinygrad import Tensor, nn
from tinygrad.llm.model import Transformer, TransformerConfig

CONTEXT, TEMPERATURE = 128, 0.8
LAYER_NAMES = {"input_layernorm": "attn_norm", "self_attn.q_proj": "attn_q",
               "self_attn.k_proj": "attn_k", "self_attn.v_proj": "attn_v",
               "self_attn.o_proj": "attn_output", "post_attention_layernorm": "ffn_norm",
               "mlp.gate_proj": "ffn_gate", "mlp.up_proj": "ffn_up", "mlp.down_proj": "ffn_down"}


def load(folder):
    given = json.loads((folder / "config.json").read_text())
    head = given["hidden_size"] // given["num_attention_heads"]
    model = Transformer(TransformerConfig(
        num_blocks=given["num_hidden_layers"], dim=given["hidden_size"],
        hidden_dim=given["intermediate_size"], n_heads=given["num_attention_heads"],
        n_kv_heads=given["num_key_value_heads"], norm_eps=given["rms_norm_eps"],
        vocab_size=given["vocab_size"], head_dim=head, rope_theta=given["rope_theta"],
        rope_dim=head, v_head_dim=head, max_context=CONTEXT))
    weights = {name: weight.to(None).realize().float()
               for name, weight in nn.state.safe_load(folder / "model.safetensors").items()}
    state = {f"blk.{layer}.{ours}.weight": weights[f"model.layers.{layer}.{theirs}.weight"]
             for layer in range(given["num_hidden_layers"]) for theirs, ours in LAYER_NAMES.items()}
    state["token_embd.weight"] = state["output.weight"] = weights["model.embed_tokens.weight"]
    state["output_norm.weight"] = weights["model.norm.weight"]
    nn.state.load_state_dict(model, state, verbose=False, realize=False)
    return model


def main(folder, prompt, count, seed=None):
    if seed:
        Tensor.manual_seed(int(seed))
    tokens = [int(word) for word in Path(prompt).read_text().split()]
    stream = load(Path(folder)).generate(tokens, chunk_size=1, temperature=TEMPERATURE)
    for token in itertools.islice(stream, int(count)):
        print(token, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
