"""Samples from a tiny random Llama with Transformers, for the GPU kit's drill.

Usage: transformers_generate.py [DEVICE]
"""

import sys

import torch
from transformers import LlamaConfig, LlamaForCausalLM

TOKENS = 48

device = sys.argv[1] if sys.argv[1:] else "cuda"
torch.manual_seed(1)
model = LlamaForCausalLM(LlamaConfig(
    vocab_size=256, hidden_size=64, intermediate_size=128, num_hidden_layers=2,
    num_attention_heads=4, num_key_value_heads=2, pad_token_id=0)).eval().to(device)
prompt = torch.tensor([[5, 17, 30]], device=device)
text = model.generate(prompt, attention_mask=torch.ones_like(prompt), do_sample=True,
                      min_new_tokens=TOKENS, max_new_tokens=TOKENS)
print(*text[0].tolist())
