"""What must be the same for logged state to be used, in parts that a message can name."""

import dataclasses
import enum
import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

import torch
import transformers

from concordia.transformers import _weights
from concordia.transformers._refusals import refusal
from concordia.transformers._session import logger

Fingerprint = dict[str, str]

# A difference in one part may cause differences in those after it.
_DIFFERENCES = {
    "library": "another version of Transformers",
    "device": "another device",
    "dtype": "another dtype",
    "adapter": "another adapter",
    "weights": "other weights",
    "config": "another model configuration",
    "trained": "other trainable parameters, or another optimiser or scheduler",
    "progress": "another step of training",
    "prompt": "another prompt",
    "settings": "other generation settings",
}
REQUEST_PARTS = frozenset({"prompt", "settings"})

# By the name of each Training. A restart skips its earlier steps, and so their calls of generate.
training_steps: dict[str, int] = {}

# Where a model was loaded from, and notes on its making.
_INCIDENTAL = frozenset(
    {"_name_or_path", "base_model_name_or_path", "_commit_hash", "_from_model_config"}
)
_SWITCHES = "active_adapters", "merged_adapters", "disable_adapters", "scaling"


def of_model(model: torch.nn.Module, tensors: Mapping[str, torch.Tensor]) -> Fingerprint:
    """`tensors` are those whose values count."""
    digests = _weights.digests(model, tensors)
    adapters: dict[str, object] = {}
    switches, configs = {}, []
    for path, module in model.named_modules():
        if hasattr(type(module), "disable_adapters") and hasattr(
            type(module), "adapter_layer_names"
        ):
            switches[path] = [getattr(module, switch, None) for switch in _SWITCHES]
        elif isinstance(module, transformers.PreTrainedModel):
            adapters |= getattr(module, "peft_config", {})
            configs.append([type(module), module.config, module.config._attn_implementation])
    of_adapters = {
        name: digests.pop(name)
        for name in tensors
        if not adapters.keys().isdisjoint(name.split("."))
    }
    kinds = {tensor.device.type for tensor in tensors.values()}
    autocast = {torch.get_autocast_dtype(kind) for kind in kinds if torch.is_autocast_enabled(kind)}
    dtypes = {tensor.dtype for name, tensor in tensors.items() if name in digests}
    return of_parts(
        library=transformers.__version__,
        device={tensor.device for tensor in tensors.values()},
        dtype=[dtypes, getattr(model, "dtype", None), autocast],
        adapter=[adapters, switches, of_adapters],
        weights=digests,
        config=configs,
    )


def of_parts(**parts: object) -> Fingerprint:
    return {part: digest(value) for part, value in parts.items()}


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(_plain(value)).encode()).hexdigest()[:32]


def _plain(value: Any) -> object:
    """For JSON, and the same in every process, whatever its addresses and PYTHONHASHSEED."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, Mapping):
        pairs = ((str(key), _plain(each)) for key, each in value.items() if key not in _INCIDENTAL)
        return dict(sorted(pairs, key=lambda pair: pair[0]))
    if isinstance(value, set | frozenset):
        return sorted(json.dumps(_plain(each)) for each in value)
    if isinstance(value, torch.Tensor):
        return _weights.digest(value)
    if isinstance(value, torch.dtype | torch.device | enum.Enum | bytes):
        return str(value)
    if isinstance(value, type):
        return f"{value.__module__}.{value.__qualname__}"
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    if hasattr(value, "to_dict"):
        return _plain(value.to_dict())
    if dataclasses.is_dataclass(value):
        return _plain(vars(value))
    raise refusal(f"a setting of the type {type(value).__name__}, which cannot be compared")


def differences(ours: Fingerprint, logged: Fingerprint) -> list[str]:
    return [part for part in _DIFFERENCES if ours.get(part) != logged.get(part)]


def report_mismatch(name: str, ours: Fingerprint, logged: Iterable[Fingerprint]) -> None:
    nearest = min((differences(ours, each) for each in logged), key=len)
    report_cold_start(name, f"what is logged is for {_DIFFERENCES[nearest[0]]}")


def report_cold_start(name: str, reason: object) -> None:
    logger.warning("concordia: starting %r cold: %s", name, reason)
