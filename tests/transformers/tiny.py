"""Small random models, the same in every process. Their classes are imported once, before forks."""

import peft
import torch
import transformers
from transformers import (
    Gemma2ForCausalLM,
    GPT2LMHeadModel,
    LlamaForCausalLM,
    MistralForCausalLM,
)

transformers.logging.set_verbosity_error()

SHAPE = {
    "vocab_size": 96,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "initializer_range": 0.2,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": None,
}
PROMPT = [[5, 17, 30, 9]]
BATCH = [[0, 0, 0, 7, 8], [11, 12, 13, 14, 15], [0, 21, 22, 23, 24]]


def model(kind, seed=0, **changes):
    torch.manual_seed(seed)
    return kind(kind.config_class(**SHAPE | changes)).eval()


def llama(**changes):
    return model(LlamaForCausalLM, **changes)


def mistral():
    return model(MistralForCausalLM, sliding_window=6)


def gemma():
    """Every other layer slides."""
    return model(Gemma2ForCausalLM, sliding_window=6, head_dim=8)


def gpt2():
    return model(GPT2LMHeadModel)


def with_lora(base=None, seed=0, **changes):
    base = base or llama()
    torch.manual_seed(seed)
    settings = {
        "r": 4,
        "target_modules": ["q_proj", "k_proj", "v_proj"],
        "init_lora_weights": False,
    }
    return peft.get_peft_model(base, peft.LoraConfig(task_type="CAUSAL_LM", **settings | changes))


def request(prompt=PROMPT, **settings):
    """Makes the arguments of generate."""

    def make():
        tokens = torch.tensor(prompt)
        inputs = {"input_ids": tokens, "attention_mask": (tokens != 0).long()}
        return inputs | {"max_new_tokens": 14} | settings

    return make


# What the first call imports would otherwise be imported by every child.
with_lora().generate(**request(max_new_tokens=2, cache_implementation="static")())
