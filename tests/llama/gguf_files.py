"""Writes the tests' GGUF files. As a program, converts SmolLM2: gguf_files.py FOLDER OUTPUT"""

import json
import os
import sys
from pathlib import Path

import gguf
import numpy as np

# Every token of a tiny model is a whole character, so a stream names them all.
VOCABULARY = ["<s>", "</s>", "ab"] + [chr(code) for code in range(ord("!"), ord("~") + 1)]
WIDTH, INNER, HEADS, KV_WIDTH, LAYERS, RANK = 128, 64, 2, 64, 2, 4
TINY_KV_BYTES = LAYERS * 2 * KV_WIDTH * 2

Q8_0 = gguf.GGMLQuantizationType.Q8_0

ATTENTION = {
    "attn_norm.weight": [WIDTH],
    "attn_q.weight": [WIDTH, WIDTH],
    "attn_k.weight": [KV_WIDTH, WIDTH],
    "attn_v.weight": [KV_WIDTH, WIDTH],
    "attn_output.weight": [WIDTH, WIDTH],
    "ffn_norm.weight": [WIDTH],
    "ffn_gate.weight": [INNER, WIDTH],
    "ffn_up.weight": [INNER, WIDTH],
    "ffn_down.weight": [WIDTH, INNER],
}
LAYER_SHAPES = {
    "llama": ATTENTION,
    "gemma2": ATTENTION | {"post_attention_norm.weight": [WIDTH], "post_ffw_norm.weight": [WIDTH]},
    "mamba": {
        "attn_norm.weight": [WIDTH],
        "ssm_in.weight": [4 * WIDTH, WIDTH],
        "ssm_conv1d.weight": [2 * WIDTH, 4],
        "ssm_conv1d.bias": [2 * WIDTH],
        "ssm_x.weight": [8 + 2 * 16, 2 * WIDTH],
        "ssm_dt.weight": [2 * WIDTH, 8],
        "ssm_dt.bias": [2 * WIDTH],
        "ssm_a": [2 * WIDTH, 16],
        "ssm_d": [2 * WIDTH],
        "ssm_out.weight": [WIDTH, 2 * WIDTH],
    },
}


def finish(writer, tensors):
    for name, tensor in tensors.items():
        writer.add_tensor(name, tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def describe(writer, config):
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def add_tokenizer(writer, tokens, merges, special):
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_merges(merges)
    kinds = {True: gguf.TokenType.CONTROL, False: gguf.TokenType.NORMAL}
    writer.add_token_types([kinds[token in special] for token in tokens])


def random_tensors(seed, shapes, deviation=0.12):
    random = np.random.default_rng(seed)
    return {
        name: random.normal("norm" in name, deviation, shape).astype(np.float32)
        for name, shape in shapes.items()
    }


def write_tiny(path, seed, architecture="llama", shard_tensors=0, long_rope=False):
    writer = gguf.GGUFWriter(path, architecture, split_max_tensors=shard_tensors)
    config = {
        "max_position_embeddings": 8192,
        "hidden_size": WIDTH,
        "intermediate_size": INNER,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": HEADS,
        "num_key_value_heads": 1,
        "rms_norm_eps": 1e-5,
        "rope_theta": 10000,
        "bos_token_id": 0,
        "eos_token_id": 1,
    }
    describe(writer, config)
    add_tokenizer(writer, VOCABULARY, ["a b"], VOCABULARY[:2])
    shapes = {"token_embd.weight": [len(VOCABULARY), WIDTH], "output_norm.weight": [WIDTH]}
    if architecture == "llama":
        shapes["output.weight"] = shapes["token_embd.weight"]
    elif architecture == "gemma2":
        writer.add_sliding_window(32)
    else:
        writer.add_ssm_conv_kernel(4)
        writer.add_ssm_inner_size(2 * WIDTH)
        writer.add_ssm_state_size(16)
        writer.add_ssm_time_step_rank(8)
    for layer in range(LAYERS):
        shapes |= {f"blk.{layer}.{k}": v for k, v in LAYER_SHAPES[architecture].items()}
    tensors = random_tensors(seed, shapes)
    if long_rope:
        writer.add_rope_scaling_type(gguf.RopeScalingType.LONGROPE)
        writer.add_rope_scaling_orig_ctx_len(4096)
        for kind, factor in {"short": 1, "long": 4}.items():
            tensors[f"rope_factors_{kind}.weight"] = np.full(KV_WIDTH // 2, factor, np.float32)
    finish(writer, {k: -abs(v) if k.endswith("ssm_a") else v for k, v in tensors.items()})
    return path


def write_lora(path, seed, invocation=None):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, RANK)
    if invocation:
        writer.add_key_value(
            gguf.Keys.Adapter.ALORA_INVOCATION_TOKENS,
            invocation,
            gguf.GGUFValueType.ARRAY,
            gguf.GGUFValueType.UINT32,
        )
    shapes = {
        f"blk.{layer}.attn_{part}.weight.lora_{half}": shape
        for layer in range(LAYERS)
        for part in "kv"
        for half, shape in {"a": [RANK, WIDTH], "b": [KV_WIDTH, RANK]}.items()
    }
    finish(writer, random_tensors(seed, shapes, deviation=0.25))
    return path


def write_control_vector(path, seed):
    finish(gguf.GGUFWriter(path, "controlvector"), random_tensors(seed, {"direction.1": [WIDTH]}))
    return path


def write_projector(path):
    writer = gguf.GGUFWriter(path, "clip")
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type("idefics3")
    writer.add_vision_image_size(32)
    writer.add_vision_patch_size(16)
    writer.add_vision_projector_scale_factor(2)
    writer.add_vision_embedding_length(WIDTH)
    writer.add_vision_feed_forward_length(INNER)
    writer.add_vision_projection_dim(WIDTH)
    writer.add_vision_block_count(0)
    writer.add_vision_head_count(HEADS)
    writer.add_vision_attention_layernorm_eps(1e-5)
    writer.add_vision_image_mean([0.5] * 3)
    writer.add_vision_image_std([0.5] * 3)
    shapes = {
        "v.patch_embd.weight": [WIDTH, 3, 16, 16],
        "v.position_embd.weight": [4, WIDTH],
        "mm.model.fc.weight": [WIDTH, 4 * WIDTH],
    }
    finish(writer, random_tensors(0, shapes))
    return path


def read_bfloat16(path):
    data = np.memmap(path, np.uint8, "r")
    start = 8 + int(data[:8].view("<u8")[0])
    for name, facts in json.loads(bytes(data[8:start])).items():
        if name != "__metadata__":
            first, end = facts["data_offsets"]
            halves = data[start + first : start + end].view("<u2").astype(np.uint32)
            yield name, (halves << 16).view(np.float32).reshape(facts["shape"])


def convert(folder, path):
    config = json.loads((folder / "config.json").read_text())
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    partial = path.with_suffix(f".{os.getpid()}")
    writer = gguf.GGUFWriter(partial, "llama")
    describe(writer, config)
    ids = tokenizer["model"]["vocab"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    add_tokenizer(writer, sorted(ids, key=ids.get), tokenizer["model"]["merges"], special)
    writer.add_chat_template(
        json.loads((folder / "tokenizer_config.json").read_text())["chat_template"]
    )

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    half_head = config["hidden_size"] // config["num_attention_heads"] // 2
    for name, tensor in read_bfloat16(folder / "model.safetensors"):
        if "q_proj" in name or "k_proj" in name:
            # llama.cpp rotates neighbours; Transformers pairs the two halves of a head.
            halves = tensor.reshape(-1, 2, half_head, tensor.shape[1])
            tensor = halves.transpose(0, 2, 1, 3).reshape(tensor.shape)
        name = names.get_name(name, try_suffixes=[".weight"])
        if tensor.ndim == 1:
            writer.add_tensor(name, tensor)
        else:
            writer.add_tensor(name, gguf.quantize(tensor, Q8_0), raw_dtype=Q8_0)
    finish(writer, {})
    partial.rename(path)


if __name__ == "__main__":
    convert(Path(sys.argv[1]), Path(sys.argv[2]))
