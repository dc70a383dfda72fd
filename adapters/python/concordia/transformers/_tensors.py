"""Tensors as bytes, and the random generators."""

from collections.abc import Iterable

import torch


def flat_bytes(tensor: torch.Tensor) -> torch.Tensor:
    """In host memory, which is the tensor's own if that is contiguous and on the CPU."""
    dense = tensor.detach().cpu().contiguous()
    return dense.as_strided((dense.numel(),), (1,)).view(torch.uint8)


def to_bytes(tensor: torch.Tensor) -> bytes:
    return flat_bytes(tensor).numpy().tobytes()


def from_bytes(data: bytes, dtype: torch.dtype = torch.uint8) -> torch.Tensor:
    return torch.frombuffer(bytearray(data), dtype=dtype)


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def dtype_named(name: str) -> torch.dtype:
    dtype = getattr(torch, name)
    assert isinstance(dtype, torch.dtype)
    return dtype


def generators_of(devices: Iterable[torch.device]) -> list[torch.Generator]:
    """Those that PyTorch draws from by default, on the CPU and on these devices."""
    gpus = sorted({device.index for device in devices if device.type == "cuda"})
    return [torch.default_generator, *(torch.cuda.default_generators[gpu] for gpu in gpus)]
