"""What cannot be resumed is refused by name, before anything is computed, streamed or stored."""

import peft
import pytest
import tiny
import torch
import transformers
from concordia import UnsupportedError
from concordia.transformers import _refusals, resumable
from tiny import request


class Untouchable:
    def put(self, *_):
        pytest.fail("it went ahead")


def check_refused(model, cause, store, **arguments):
    model.get_input_embeddings().register_forward_pre_hook(Untouchable().put)
    with pytest.raises(UnsupportedError, match=f"^Concordia cannot resume .*{cause}"):
        resumable(model, "story")(**request()() | {"streamer": Untouchable()} | arguments)
    assert not store.exists()


class Counting(transformers.LogitsProcessor):
    pass


class Recording(transformers.DynamicCache):
    pass


ARGUMENTS = {
    "beam search": {"num_beams": 2},
    "beam search$": {"num_beams": 2, "do_sample": True},
    "contrastive search": {"penalty_alpha": 0.5, "top_k": 4},
    "assisted generation": {"prompt_lookup_num_tokens": 3},
    "assistant_model": {"assistant_model": tiny.llama()},
    "custom_generate": {"custom_generate": print},
    "inputs_embeds": {"inputs_embeds": torch.zeros(1, 4, 32)},
    "pixel_values": {"pixel_values": torch.zeros(1, 3, 8, 8)},
    "use_cache=False": {"use_cache": False},
    "quantized cache": {"cache_implementation": "quantized"},
    "offloaded cache": {"cache_implementation": "offloaded"},
    "offloaded cache$": {"cache_implementation": "offloaded_static"},
    "paged cache": {"cache_implementation": "paged"},
    "type Recording": {"cache": Recording()},
    "synced_gpus": {"synced_gpus": True},
    "output_scores": {"output_scores": True, "return_dict_in_generate": True},
    "output_logits": {"output_logits": True, "return_dict_in_generate": True},
    "ClassifierFreeGuidance.*keeps state": {"guidance_scale": 2.0},
    "Counting.*resume_key": {"logits_processor": [Counting()]},
    "print.*resume_key": {"stopping_criteria": [print]},
    "range.*resume_key": {"prefix_allowed_tokens_fn": range},
}


@pytest.mark.parametrize("cause", ARGUMENTS)
def test_a_way_of_generating(cause, store):
    check_refused(tiny.llama(), cause, store, **ARGUMENTS[cause])


class OwnLoop(tiny.LlamaForCausalLM):
    def generate(self):
        pass


def prompt_tuned(base):
    return peft.get_peft_model(
        base, peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    )


MODELS = {
    "recurrent cache .LinearAttention": lambda: tiny.model(transformers.MambaForCausalLM),
    "recurrent cache .Linear": lambda: tiny.model(transformers.Lfm2ForCausalLM, full_attn_idxs=[1]),
    "recurrent cache.*Rwkv": lambda: tiny.model(transformers.RwkvForCausalLM),
    "recurrent cache.*RecurrentGemma": lambda: tiny.model(transformers.RecurrentGemmaForCausalLM),
    "block-sparse attention": lambda: tiny.model(transformers.BigBirdForCausalLM, is_decoder=True),
    "encoder-decoder": lambda: tiny.model(transformers.T5ForConditionalGeneration),
    "OwnLoop.generate": lambda: tiny.model(OwnLoop),
    "not a generative model": lambda: tiny.llama().model,
    "prompt learning": lambda: prompt_tuned(tiny.llama()),
    "aLoRA": lambda: tiny.with_lora(alora_invocation_tokens=[17]),
    "device 'meta'": lambda: tiny.model(Offloaded),
}


class Offloaded(tiny.LlamaForCausalLM):
    def __init__(self, config):
        super().__init__(config)
        self.lm_head.to("meta")


@pytest.mark.parametrize("cause", MODELS)
def test_a_kind_of_model(cause, store):
    check_refused(MODELS[cause](), cause, store)


def test_adapters_by_row(store):
    check_refused(tiny.with_lora(), "adapter_names", store, adapter_names=["__base__"])


@pytest.mark.parametrize(
    ("wrap", "arguments", "cause"),
    [
        (prompt_tuned, {}, "prompt learning"),
        (tiny.with_lora, {"adapter_names": ["__base__"]}, "adapter_names"),
    ],
)
def test_what_peft_adds_around_a_resumable_model(wrap, arguments, cause):
    base = tiny.llama()
    base.generate = resumable(base, "story")
    with pytest.raises(UnsupportedError, match=cause):
        wrap(base).eval().generate(**request()(), **arguments)


def test_a_generate_that_something_else_has_replaced(store):
    model = tiny.llama()
    for harmless in model.generate, resumable(model, "one"):
        model.generate = harmless
        resumable(model, "another")
    model.generate = print
    check_refused(model, "generate has been replaced", store)


def test_an_old_transformers(store, monkeypatch):
    monkeypatch.setattr(_refusals.transformers, "__version__", "5.9.0.dev0")
    check_refused(tiny.llama(), "needs 5.17 or later", store)
