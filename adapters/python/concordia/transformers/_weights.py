"""Digests of a model's tensors, which are read again only if they show signs of a change."""

import weakref
from collections.abc import Mapping
from multiprocessing.pool import ThreadPool

import torch
from transformers import PreTrainedModel

from concordia import _digests
from concordia.transformers._refusals import refusal
from concordia.transformers._tensors import to_bytes

_SAMPLES = 256
_PARALLEL_FROM_BYTES = 64 << 20

_Stamp = tuple[object, ...]
_known: weakref.WeakKeyDictionary[torch.nn.Module, dict[_Stamp, str]] = weakref.WeakKeyDictionary()


def tensors_of(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    """With the buffers that are not saved, such as RoPE's, whose type depends on how it was cast."""
    named = dict(model.named_buffers()) | model.state_dict(keep_vars=True)
    return {name: each for name, each in named.items() if isinstance(each, torch.Tensor)}


def digests(model: torch.nn.Module, tensors: Mapping[str, torch.Tensor]) -> dict[str, str]:
    stamps = {name: _stamp(name, tensor.detach()) for name, tensor in tensors.items()}
    model = next((each for each in model.modules() if isinstance(each, PreTrainedModel)), model)
    before = _known.get(model, {})
    known = {stamp: before[stamp] for stamp in stamps.values() if stamp in before}
    unread = {stamp: tensors[name] for name, stamp in stamps.items() if stamp not in known}
    if sum(tensor.nbytes for tensor in unread.values()) < _PARALLEL_FROM_BYTES:
        known.update(zip(unread, map(digest, unread.values()), strict=True))
    else:
        with ThreadPool(torch.get_num_threads()) as pool:
            known.update(zip(unread, pool.map(digest, unread.values(), 1), strict=True))
    _known[model] = known
    return {name: known[stamp] for name, stamp in stamps.items()}


def digest(tensor: torch.Tensor) -> str:
    return _digests.of_tensors([("", tensor)])


def _stamp(name: str, tensor: torch.Tensor) -> _Stamp:
    if type(tensor) is not torch.Tensor or tensor.layout is not torch.strided:
        raise refusal(f"a model whose {name} is a {type(tensor).__name__} ({tensor.layout})")
    if not (tensor.is_cpu or tensor.is_cuda):
        raise refusal(f"a model whose {name} is on the device {tensor.device.type!r}")
    # PyTorch counts no write that goes through .data, as PEFT's merging does. Hence the sample,
    # whose odd stride visits all columns.
    version = None if tensor.is_inference() else tensor._version
    count = min(tensor.numel(), _SAMPLES)
    span = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    stride = max((span + 1) // _SAMPLES - 1, 0) | 1
    sample = to_bytes(tensor.as_strided((min(count, span + 1),), (stride,))) if count else b""
    place = tensor.device, tensor.data_ptr(), tensor.shape, tensor.stride()
    return *place, tensor.dtype, version, sample
