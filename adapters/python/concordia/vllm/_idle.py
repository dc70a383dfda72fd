"""The connector for releases of vLLM that it was not made for. It uses the least of their API."""

# mypy: allow-subclassing-any

from typing import Any

import vllm
from vllm.distributed.kv_transfer.kv_connector.v1 import base

from concordia.vllm._notices import Notices

RELEASE = "0.35"


def is_other_release() -> bool:
    return not vllm.__version__.startswith(f"{RELEASE}.")


class _NoPlan(base.KVConnectorMetadata):
    pass


class IdleConnector(base.KVConnectorBase_V1, base.SupportsHMA):
    def __init__(self, vllm_config: Any, role: Any, kv_cache_config: Any) -> None:
        super().__init__(vllm_config, role, kv_cache_config)
        if role == base.KVConnectorRole.SCHEDULER:
            Notices().say_stopped(f"the connector is for vLLM {RELEASE}, not {vllm.__version__}")

    def get_num_new_matched_tokens(self, *_: object, **__: object) -> tuple[int, bool]:
        return 0, False

    def build_connector_meta(self, *_: object, **__: object) -> _NoPlan:
        return _NoPlan()

    def request_finished_all_groups(self, *_: object, **__: object) -> tuple[bool, None]:
        return False, None

    def _ignore(self, *_: object, **__: object) -> None:
        pass

    update_state_after_alloc = start_load_kv = wait_for_layer_load = _ignore
    save_kv_layer = wait_for_save = _ignore
