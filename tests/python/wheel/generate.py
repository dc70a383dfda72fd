"""Samples from a tiny model. Usage: generate.py plain | resumable MARKER_FILE

A resumable run kills itself in its sixth forward pass unless the marker exists, which it then does.
"""

import os
import signal
import sys
from pathlib import Path

import torch
from transformers import LlamaConfig, LlamaForCausalLM

torch.manual_seed(0)
shape = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "vocab_size": 96}
model = LlamaForCausalLM(LlamaConfig(**shape, num_attention_heads=4, eos_token_id=None)).eval()
passes = []


def before_pass(*_):
    passes.append(None)
    if len(passes) == 6 and sys.argv[1] == "resumable" and not Path(sys.argv[2]).exists():
        Path(sys.argv[2]).touch()
        os.kill(os.getpid(), signal.SIGKILL)


model.register_forward_pre_hook(before_pass)
if sys.argv[1] == "resumable":
    from concordia.transformers import resumable

    model.generate = resumable(model, "story")
print(model.generate(torch.tensor([[5, 17, 30]]), do_sample=True, max_new_tokens=16).tolist())
print(len(passes), "passes")
