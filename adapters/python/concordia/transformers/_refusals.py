"""What cannot be resumed. All of it is refused before a token is generated."""

from collections.abc import Mapping
from typing import Any

import torch
import transformers
from transformers import GenerationMixin

from concordia import UnsupportedError

_OLDEST_VERSION = 5, 17

_LAYERS = frozenset(
    {"DynamicLayer", "DynamicSlidingWindowLayer", "StaticLayer", "StaticSlidingWindowLayer"}
)
_OUTPUTS = "output_scores", "output_logits", "output_attentions", "output_hidden_states"

PROMPT_INPUTS = "attention_mask", "position_ids", "token_type_ids"
_INPUTS = frozenset(
    {*PROMPT_INPUTS, "cache", "past_key_values", "use_cache", "logits_to_keep", "tokenizer"}
)

# Each is a function of its attributes, the tokens and the scores.
_STATELESS = frozenset(
    getattr(transformers, name, None)
    for name in (
        "EncoderNoRepeatNGramLogitsProcessor",
        "EncoderRepetitionPenaltyLogitsProcessor",
        "EosTokenCriteria",
        "EpsilonLogitsWarper",
        "EtaLogitsWarper",
        "ExponentialDecayLengthPenalty",
        "ForcedBOSTokenLogitsProcessor",
        "ForcedEOSTokenLogitsProcessor",
        "InfNanRemoveLogitsProcessor",
        "LogitNormalization",
        "MaxLengthCriteria",
        "MinLengthLogitsProcessor",
        "MinNewTokensLengthLogitsProcessor",
        "MinPLogitsWarper",
        "NoBadWordsLogitsProcessor",
        "NoRepeatNGramLogitsProcessor",
        "RepetitionPenaltyLogitsProcessor",
        "SequenceBiasLogitsProcessor",
        "StopStringCriteria",
        "SuppressTokensAtBeginLogitsProcessor",
        "SuppressTokensLogitsProcessor",
        "TemperatureLogitsWarper",
        "TopHLogitsWarper",
        "TopKLogitsWarper",
        "TopPLogitsWarper",
        "TypicalLogitsWarper",
    )
)


def refusal(what: str) -> UnsupportedError:
    return UnsupportedError(f"Concordia cannot resume {what}")


def generator_in(model: torch.nn.Module) -> Any:
    """The Transformers model itself, inside the wrappers of PEFT and torch.compile."""
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"the model must be a torch.nn.Module, not {type(model).__name__}")
    if tuple(map(int, transformers.__version__.split(".")[:2])) < _OLDEST_VERSION:
        oldest = ".".join(map(str, _OLDEST_VERSION))
        raise refusal(f"with Transformers {transformers.__version__}; it needs {oldest} or later")
    for module in model.modules():
        _check_adapters(module)
        if isinstance(module, GenerationMixin):
            _check_model(module)
            return module
        if not type(module).__module__.startswith(("peft.", "torch._dynamo.")):
            break
    raise refusal(f"a {type(model).__name__}, which is not a generative model of Transformers")


def _check_adapters(module: object) -> None:
    for config in getattr(module, "peft_config", {}).values():
        if config.is_prompt_learning:
            raise refusal(f"prompt learning ({type(config).__name__})")
        if getattr(config, "alora_invocation_tokens", None) or config.peft_type == "XLORA":
            raise refusal("an adapter that the tokens switch on (aLoRA, X-LoRA)")


def _check_model(model: Any) -> None:
    kind = type(model).__name__
    if model.config.is_encoder_decoder:
        raise refusal(f"an encoder-decoder model ({kind})")
    if (getattr(model, "_tp_size", None) or 1) > 1:
        raise refusal(f"a model that is split over several ranks ({kind})")
    keeps_state = getattr(model, "_is_stateful", False) or hasattr(model.base_model, "_setup_cache")
    if keeps_state or not model._supports_default_dynamic_cache():
        raise refusal(f"a recurrent cache, or another of the model's own ({kind})")
    if getattr(model.config, "attention_type", None) == "block_sparse":
        raise refusal(f"block-sparse attention, which rebuilds itself as it runs ({kind})")
    for method in "generate", "_sample", "_prefill":
        if getattr(type(model), method) is not getattr(GenerationMixin, method):
            raise refusal(f"a model with a decoding loop of its own ({kind}.{method})")
    # A PeftModel that is calling this model has put its own method here.
    _check_adapters(getattr(model.prepare_inputs_for_generation, "__self__", None))


def check_arguments(model: torch.nn.Module, arguments: Mapping[str, Any]) -> None:
    if arguments.get("assistant_model") is not None:
        raise refusal("assisted generation (assistant_model)")
    for name in "custom_generate", "adapter_names", "inputs_embeds":
        if arguments.get(name) is not None:
            raise refusal(f"generation with {name}")
    if arguments.get("cache_implementation") == "paged":
        raise refusal("a paged cache")
    if hasattr(model, "peft_config") and any(
        module._forward_pre_hooks_with_kwargs and hasattr(type(module), "adapter_layer_names")
        for module in model.modules()
    ):
        raise refusal("generation with adapter_names, or other hooks on an adapter's layers")


def check_settings(config: Any, inputs: Mapping[str, Any]) -> None:
    mode = config.get_generation_mode().value
    if mode not in ("greedy_search", "sample"):
        raise refusal(mode.replace("_", " ").replace("beam sample", "beam search"))
    if not config.use_cache:
        raise refusal("generation with use_cache=False")
    if config.cache_implementation == "quantized":
        raise refusal("a quantized cache")
    if "offloaded" in (config.cache_implementation or ""):
        raise refusal("an offloaded cache")
    for name in _OUTPUTS:
        if config.return_dict_in_generate and getattr(config, name):
            raise refusal(f"generation with {name}, since those of earlier tokens are not logged")
    for name, value in inputs.items():
        if value is not None and name not in _INPUTS and name not in _OUTPUTS:
            raise refusal(f"generation with {name}")


def check_cache(cache: Any) -> None:
    for layer in getattr(cache, "layers", ()):
        kind = type(layer).__name__
        if kind.startswith("LinearAttention"):
            raise refusal(f"a recurrent cache ({kind})")
        if kind not in _LAYERS and kind != "DummyLayer":
            raise refusal(f"a cache that has a {kind}")
    if type(cache) not in (transformers.DynamicCache, transformers.StaticCache):
        raise refusal(f"a cache of the type {type(cache).__name__}")
    if cache.offloading:
        raise refusal("an offloaded cache")


def settings_of(rule: Any) -> object:
    """Of a logits processor or stopping criterion, which is refused if it may keep state."""
    if type(rule) in _STATELESS:
        return type(rule), vars(rule)
    if type(rule) is transformers.MaxTimeCriteria:
        return type(rule), rule.max_time
    if type(rule) is transformers.PrefixConstrainedLogitsProcessor:
        rule = rule._prefix_allowed_tokens_fn
    name = getattr(rule, "__name__", type(rule).__name__)
    if isinstance(key := getattr(rule, "resume_key", None), str):
        return name, key
    if type(rule).__module__.startswith("transformers."):
        raise refusal(f"generation with {name}, which keeps state")
    raise refusal(
        f"generation with {name}, which may keep state. If it keeps none, give it a resume_key: "
        "a str that changes whenever its settings do"
    )
