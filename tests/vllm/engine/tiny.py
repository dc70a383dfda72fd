"""Tiny random models and adapters, and the flag that switches the connector on."""

import json
import random

import safetensors.torch
import torch
import transformers

FLAG = {
    "kv_connector": "ConcordiaConnector",
    "kv_connector_module_path": "concordia.vllm",
    "kv_role": "kv_both",
    "kv_load_failure_policy": "recompute",
}
BLOCK = 32
VOCABULARY = 256
HIDDEN = 128


def write_model(folder, seed=0, kind="llama", **settings):
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(
        kind,
        vocab_size=VOCABULARY,
        hidden_size=HIDDEN,
        intermediate_size=HIDDEN,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=4,
        max_position_embeddings=4096,
        initializer_range=0.3,  # so that every token depends on the whole context
        **settings,
    )
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return folder


def write_adapter(folder, seed):
    torch.manual_seed(seed)
    folder.mkdir(exist_ok=True)
    config = {"peft_type": "LORA", "r": 8, "lora_alpha": 8, "target_modules": ["v_proj"]}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    layer = "base_model.model.model.layers.0.self_attn.v_proj"
    weights = {
        f"{layer}.lora_A.weight": torch.randn(8, HIDDEN) / 2,
        f"{layer}.lora_B.weight": torch.randn(HIDDEN, 8) / 2,
    }
    safetensors.torch.save_file(weights, folder / "adapter_model.safetensors")
    return folder


def prompt(length, seed=0):
    return random.Random(seed).choices(range(3, VOCABULARY), k=length)
