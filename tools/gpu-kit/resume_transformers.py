"""Generates and trains through concordia.transformers, for the GPU kit's drill.

Each result must equal that of the same work without Concordia, or this fails.
Usage: resume_transformers.py DEVICE [compiled]
"""

import hashlib
import importlib.util
import os
import sys

import torch
from concordia.transformers import Training, resumable
from transformers import Gemma2Config, Gemma2ForCausalLM

TOKENS, STEPS = 24, 24
PROMPTS = [[0, 0, 5, 17, 30], [9, 8, 7, 6, 5]]

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"  # which deterministic training needs
device, is_compiled = sys.argv[1], sys.argv[2:] == ["compiled"]


def new_model():
    """Every other layer has a sliding window."""
    torch.manual_seed(1)
    config = Gemma2Config(
        vocab_size=256,
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=16,
        sliding_window=12,
        eos_token_id=None,
        attn_implementation="eager",
    )
    return Gemma2ForCausalLM(config).to(device, torch.bfloat16).eval()


def generate(cache, is_protected):
    model, prompts = new_model(), torch.tensor(PROMPTS, device=device)
    if is_protected:
        model.generate = resumable(model, cache)
    output = model.generate(
        prompts,
        attention_mask=(prompts != 0).long(),
        do_sample=True,
        max_new_tokens=TOKENS,
        cache_implementation=cache,
        disable_compile=not is_compiled,
    )
    return output.tolist()


def train(is_protected):
    import peft

    torch.use_deterministic_algorithms(True)
    model = peft.get_peft_model(new_model(), peft.LoraConfig(lora_dropout=0.1)).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    training = Training(model, "adapter", optimizer) if is_protected else None
    for _ in range(training.step if training else 0, STEPS):
        tokens = torch.randint(1, 256, (2, 8), device=device)
        model(input_ids=tokens, labels=tokens).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if training:
            training.commit()
    weights = torch.cat([each.detach().float().flatten() for each in model.parameters()])
    return hashlib.sha256(weights.cpu().numpy().tobytes()).hexdigest()


def check(name, work):
    expected, result = work(False), work(True)
    if result != expected:
        sys.exit(f"{name}: {result} with Concordia, and {expected} without")
    print(name, result)


check("static", lambda is_protected: generate("static", is_protected))
if not is_compiled:
    check("dynamic", lambda is_protected: generate("dynamic", is_protected))
    if importlib.util.find_spec("peft"):
        check("training", train)
