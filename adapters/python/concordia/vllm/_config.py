"""What vLLM's configuration means for us: whether it can be protected, and its identity."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import vllm
from vllm.platforms import current_platform

from concordia.vllm._files import Weights, digest_of
from concordia.vllm._folder import Identity
from concordia.vllm._pool import Pool
from concordia.vllm._protocol import Unprotected

_FILE_LOADERS = {
    *("auto", "hf", "safetensors", "fastsafetensors", "instanttensor", "pt", "mistral"),
    *("runai_streamer", "runai_streamer_sharded", "sharded_state", "bitsandbytes", "gguf"),
}
_DRAFTERS_WITHOUT_KV = {"ngram", "ngram_gpu", "suffix"}
_FITTED = -1  # as a max_model_len, which then follows the memory that happens to be free
_INCIDENTAL = {"model", "model_weights", "revision", "max_model_len"}
_MEDIA_SETTINGS = ("mm_processor_kwargs", "media_io_kwargs", "video_pruning_rate")


def check_supported(config: Any, cache: Any) -> None:
    if config.kv_transfer_config.kv_load_failure_policy != "recompute":
        raise Unprotected('kv_load_failure_policy must be "recompute"')
    if config.kv_transfer_config.kv_role != "kv_both":
        raise Unprotected('kv_role must be "kv_both"')
    # It is also how vLLM marks the models whose KV depends on later tokens.
    if not config.cache_config.enable_prefix_caching:
        raise Unprotected("prefix caching is off")
    if feature := _unsupported_feature(config) or _unsupported_cache(cache):
        raise Unprotected(f"the connector does not support {feature}")


def _unsupported_feature(config: Any) -> str | None:
    model, parallel, drafts = config.model_config, config.parallel_config, config.speculative_config
    if model.runner_type != "generate":
        return f"{model.runner_type} models"
    if model.is_diffusion:
        return "diffusion models"
    if drafts and drafts.method not in _DRAFTERS_WITHOUT_KV:
        return f"speculative decoding by {drafts.method}"
    if parallel.decode_context_parallel_size * parallel.prefill_context_parallel_size > 1:
        return "context parallelism"
    if parallel.distributed_executor_backend == "external_launcher":
        return "an external launcher"
    if config.weight_transfer_config:
        return "weights that are updated while it runs"
    if config.load_config.load_format not in _FILE_LOADERS:
        return f"--load-format {config.load_config.load_format}"
    return None


def _unsupported_cache(cache: Any) -> str | None:
    managers = {group.manager_cls.__name__ for group in cache.kv_cache_groups}
    if "MambaManager" in managers:
        return "recurrent layers"
    if local := managers & {"SlidingWindowManager", "ChunkedLocalAttentionManager"}:
        if managers == local:
            return "models whose attention is all local"
        return "local attention, unless --disable-hybrid-kv-cache-manager is given"
    if managers != {"FullAttentionManager"} or len(cache.kv_cache_groups) != 1:
        return f"a KV cache kept by [{', '.join(sorted(managers))}]"
    return None


def started_ns(config: Any) -> int:
    """vLLM names an instance by the time, before it reads any weights."""
    return int(config.instance_id)


def describe_pool(cache: Any, tensors: Mapping[str, object]) -> Pool:
    (group,) = cache.kv_cache_groups
    pool = Pool((tensors[name] for name in group.layer_names), cache.num_blocks)
    if pool.block_bytes != group.page_size_bytes:  # a backend may keep something in the padding
        raise Unprotected("the connector does not support padded KV pages")
    return pool


def identify(config: Any, cache: Any, pool: Pool) -> Identity:
    model, parallel = config.model_config, config.parallel_config
    (group,) = cache.kv_cache_groups
    layers = config.compilation_config.static_forward_context
    # vLLM's own lists of what shapes the computation grow as it does. The weights' digest stands
    # for where they lie.
    settings = {
        "vllm": vllm.__version__,
        "model": {
            key: value for key, value in model.compile_factors().items() if key not in _INCIDENTAL
        },
        # Some kinds of RoPE depend on it.
        "length": _FITTED if model.original_max_model_len == _FITTED else model.max_model_len,
        "lora": config.lora_config and config.lora_config.compile_factors(),
        "media": [getattr(model.multimodal_config, key, None) for key in _MEDIA_SETTINGS],
        "loader": [
            config.load_config.model_loader_extra_config,
            config.load_config.ignore_patterns,
        ],
        "attention": config.attention_config.compile_factors(),
        "layers": {name: repr(spec) for name, spec in group.kv_cache_specs.items()},
        "backends": [layers[name].get_attn_backend().get_name() for name in group.layer_names],
        "device": current_platform.get_device_name(),
        "cache": config.cache_config.cache_dtype,
        # A kernel may read a page in its own way, but cares not where the pages lie.
        "page": [pool.geometry, cache.kv_cache_layout.replace("L", "").replace("B", "")],
        "ranks": [parallel.tensor_parallel_size, parallel.pipeline_parallel_size],
    }
    dtype = str(model.dtype).removeprefix("torch.")
    return Identity(
        _find_weights(config).digest,
        digest_of(settings),
        rank=f"{parallel.data_parallel_index}.{parallel.rank}",
        summary=f"dtype {dtype}, KV dtype {config.cache_config.cache_dtype}, "
        f"blocks of {group.block_size}, world size {parallel.world_size}",
    )


def _find_weights(config: Any) -> Weights:
    model = config.model_config
    source = model.model_weights or model.model
    if Path(source).exists() or "://" in source:
        return Weights(Path(source), started_ns(config))

    from huggingface_hub import snapshot_download

    folder = snapshot_download(
        source,
        revision=model.revision,
        cache_dir=config.load_config.download_dir,
        local_files_only=True,
        allow_patterns=[],
    )
    # vLLM may have downloaded it just now, but a commit's files never change.
    return Weights(Path(folder), time.time_ns())
