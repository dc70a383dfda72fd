"""Tries a small random model of every causal architecture that Transformers has.

Each must resume with the same logits, or be refused. It exits with 1 if one does neither.
Usage: architectures.py [MODEL_TYPE...]
"""

import collections
import copy
import sys
import tempfile
import warnings

import torch
import transformers
from concordia import UnsupportedError
from concordia.transformers import resumable
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

MOST_PARAMETERS = 30e6
SMALL = {
    128: ["vocab_size", "vocab_size_per_layer_input"],
    64: ["hidden_size", "d_model", "n_embd", "intermediate_size", "moe_intermediate_size"],
    32: ["ffn_dim", "ffn_hidden_size", "shared_expert_intermediate_size", "decoder_ffn_dim"],
    16: ["head_dim", "kv_lora_rank", "q_lora_rank", "rotary_dim"],
    6: ["sliding_window"],
    4: ["num_hidden_layers", "num_attention_heads", "num_key_value_heads", "decoder_layers"],
    8: ["num_experts", "num_local_experts", "n_routed_experts"],
    2: ["num_experts_per_tok", "num_kv_shared_layers"],
    1: ["n_group", "topk_group", "bos_token_id", "pad_token_id"],
}


def shrunk(config_class):
    usual = config_class().to_dict()
    known = usual.keys() | config_class.attribute_map.keys()
    changes = {key: size for size, keys in SMALL.items() for key in keys if key in known}
    if "qk_rope_head_dim" in known:
        changes |= {"qk_rope_head_dim": 16, "qk_nope_head_dim": 16, "v_head_dim": 16}
    if "is_decoder" in known:
        changes["is_decoder"] = True
    for key, part in config_class.sub_configs.items():
        if issubclass(part, transformers.PreTrainedConfig):
            changes[key] = shrunk(part)
    return changes


def small_model(kind, model_class):
    config = model_class.config_class(**shrunk(model_class.config_class))
    with torch.device("meta"):
        if model_class(config).num_parameters() > MOST_PARAMETERS:
            raise ValueError(f"{kind} is too large")
    return model_class(config).eval()


class Interrupter:
    def __init__(self, at):
        self.left = at

    def put(self, _):
        self.left -= 1
        if self.left < 0:
            raise InterruptedError

    def end(self):
        pass


def logits_of(original, store=None, interrupt_at=100):
    """A copy stands for a restart: it lacks whatever the model kept from the last call."""
    model, logits = copy.deepcopy(original), []
    model.register_forward_hook(lambda _, __, output: logits.append(output.logits[:, -1].tolist()))
    generate = resumable(model, type(model).__name__, store=store) if store else model.generate
    prompt = torch.tensor([[1, 1, 7, 8], [11, 12, 13, 14]])
    inputs = {"input_ids": prompt, "attention_mask": (prompt != 1).long(), "pad_token_id": 1}
    lengths = {"min_new_tokens": 10, "max_new_tokens": 10, "eos_token_id": 2}
    torch.manual_seed(1)
    try:
        generate(**inputs, **lengths, do_sample=True, streamer=Interrupter(interrupt_at))
    except InterruptedError:
        pass
    return logits


def verdict(kind, store):
    try:
        model = small_model(kind, getattr(transformers, MODEL_FOR_CAUSAL_LM_MAPPING_NAMES[kind]))
        expected = logits_of(model)
    except Exception as error:  # noqa: BLE001
        return "not tried", f"it does not run when shrunk: {type(error).__name__}"
    try:
        logits = [each for at in (2, 4, 100) for each in logits_of(model, store, at)]
    except UnsupportedError as error:
        return "refused", error
    except Exception as error:  # noqa: BLE001
        return "FAILED", repr(error)
    return ("resumed", "") if str(logits) == str(expected) else ("FAILED", "the logits differ")


def main():
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    warnings.simplefilter("ignore")
    totals = collections.Counter()
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        for kind in sys.argv[1:] or MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
            outcome, detail = verdict(kind, f"{folder}/store")
            totals[outcome] += 1
            print(f"{kind:28} {outcome:10} {detail}", flush=True)
    print(", ".join(f"{count} {outcome}" for outcome, count in totals.items()))
    return "FAILED" in totals


if __name__ == "__main__":
    sys.exit(main())
