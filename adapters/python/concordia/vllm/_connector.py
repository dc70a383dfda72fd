"""vLLM's connector interface. The scheduler's instance has a Planner, and each worker's a Rank."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from vllm.distributed.kv_transfer.kv_connector.v1.base import (
    KVConnectorBase_V1,
    KVConnectorHandshakeMetadata,
    KVConnectorMetadata,
    KVConnectorRole,
    KVConnectorWorkerMetadata,
    SupportsHMA,
)

from concordia.vllm import _config
from concordia.vllm._notices import Notices, StrictError
from concordia.vllm._planner import Planner
from concordia.vllm._protocol import Plan, Report, explain
from concordia.vllm._rank import Rank


@dataclass
class _ToWorkers(KVConnectorMetadata):
    plan: Plan


@dataclass
class _FromWorkers(KVConnectorWorkerMetadata, KVConnectorHandshakeMetadata):
    reports: list[Report]

    def aggregate(self, other: "_FromWorkers") -> "_FromWorkers":
        return _FromWorkers(self.reports + other.reports)


class ConcordiaConnector(KVConnectorBase_V1, SupportsHMA):
    """Saves every full KV block, and gives it to any later request with the same prefix.

    Without SupportsHMA, vLLM would turn its hybrid cache manager off, which some models need.
    """

    def __init__(self, vllm_config: Any, role: Any, kv_cache_config: Any) -> None:
        super().__init__(vllm_config, role, kv_cache_config)
        self._notices = Notices()
        self._planner: Planner | None = None
        self._stopped = False

        self._rank: Rank | None = None
        self._failure = "vLLM registered no KV cache"
        self._answered: set[str] = set()
        self._unfilled: set[int] = set()

        if role == KVConnectorRole.SCHEDULER:
            with self._guard():
                _config.check_supported(vllm_config, kv_cache_config)

    @property
    def requires_kv_delivery(self) -> bool:
        return False

    @classmethod
    def only_restores_canonical_kv(cls, kv_transfer_config: Any) -> bool:
        return True

    # ---- In the scheduler ----

    def set_xfer_handshake_metadata_pp_aware(self, metadata: Mapping[Any, _FromWorkers]) -> None:
        reports = [report for worker in metadata.values() for report in worker.reports]
        self._hear(reports)
        if self._stopped or self._planner:
            return
        with self._guard():
            block_size = self._kv_cache_config.kv_cache_groups[0].block_size
            started_ns = _config.started_ns(self._vllm_config)
            self._planner = Planner(reports, block_size, started_ns, self._notices)

    def bind_kv_cache_manager(self, kv_cache_manager: Any) -> None:
        """A reset is the only sign of new weights, and by default connectors are not told of it."""
        super().bind_kv_cache_manager(kv_cache_manager)
        reset = kv_cache_manager.reset_prefix_cache

        def reset_both() -> Any:
            self.reset_cache()
            return reset()

        kv_cache_manager.reset_prefix_cache = reset_both

    def reset_cache(self) -> bool:
        self._stop("the prefix cache was reset, so the weights may no longer be those on disk")
        return True

    def on_new_request(self, request: Any) -> None:
        if self._planner and not self._stopped:
            with self._guard():
                self._planner.follow(request)

    def get_num_new_matched_tokens(
        self, request: Any, num_computed_tokens: int
    ) -> tuple[int, bool]:
        count = 0
        if self._planner and not self._stopped:
            with self._guard():
                count = self._planner.count_restorable(request, num_computed_tokens)
        return count, count > 0

    def update_state_after_alloc(self, request: Any, blocks: Any, num_external_tokens: int) -> None:
        if self._planner:
            self._planner.admit(request, blocks.get_block_ids()[0], num_external_tokens)

    def build_connector_meta(self, scheduler_output: Any) -> _ToWorkers:
        if not self._planner:
            return _ToWorkers(Plan())
        if not self._stopped:
            tables = scheduler_output.kv_connector_block_state
            with self._guard():
                self._planner.plan_saves(
                    scheduler_output.num_scheduled_tokens, lambda id: tables.get_block_ids(id)[0]
                )
        # Even when stopped, since requests may be waiting for loads.
        return _ToWorkers(self._planner.take_plan())

    def update_connector_output(self, connector_output: Any) -> None:
        if workers := connector_output.kv_connector_worker_meta:
            self._hear(workers.reports)

    def request_finished_all_groups(self, request: Any, block_ids: Any) -> tuple[bool, None]:
        if self._planner:
            self._planner.forget(request)
        return False, None

    def _hear(self, reports: list[Report]) -> None:
        for report in reports:
            if report.failure:
                self._stop(report.failure)
        for report in reports if not self._stopped else ():
            for kind, text in report.notices.items():
                self._notices.say(kind, text)
            if self._planner:
                self._planner.learn(report)

    def _stop(self, reason: str) -> None:
        self._stopped = True
        self._notices.say_stopped(reason)

    @contextlib.contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except StrictError:
            raise
        except Exception as error:  # noqa: BLE001 - the server comes first
            self._stop(explain(error))

    # ---- In each worker ----

    def register_kv_caches(self, kv_caches: Mapping[str, object]) -> None:
        self.shutdown()
        config, cache = self._vllm_config, self._kv_cache_config
        try:
            _config.check_supported(config, cache)
            pool = _config.describe_pool(cache, kv_caches)
            self._rank = Rank(pool, _config.identify(config, cache, pool))
        except Exception as error:  # noqa: BLE001 - the server comes first
            self._failure = explain(error)

    def on_kv_cache_ready(self) -> None:
        if self._rank:
            self._rank.warm_up()

    def get_handshake_metadata(self) -> _FromWorkers | None:
        if self._rank:
            return self.build_connector_worker_meta()
        return _FromWorkers([Report(failure=self._failure)])

    def start_load_kv(self, forward_context: Any, **kwargs: Any) -> None:
        if self._rank:
            plan = self._get_connector_metadata().plan
            self._unfilled.update(block.index_in_pool for block in self._rank.load(plan))
            self._answered.update(plan.loads)

    def wait_for_layer_load(self, layer_name: str) -> None:
        """Whole blocks are moved between passes: full CUDA graphs skip the hooks of each layer."""

    def save_kv_layer(
        self, layer_name: str, kv_layer: Any, attn_metadata: Any, **kwargs: Any
    ) -> None:
        """See wait_for_layer_load."""

    def wait_for_save(self) -> None:
        if self._rank:
            self._rank.save(self._get_connector_metadata().plan)

    def get_finished(self, finished_req_ids: set[str]) -> tuple[None, set[str]]:
        answered, self._answered = self._answered, set()
        return None, answered

    def get_block_ids_with_load_errors(self) -> set[int]:
        unfilled, self._unfilled = self._unfilled, set()
        return unfilled

    def build_connector_worker_meta(self) -> _FromWorkers | None:
        report = self._rank and self._rank.take_report()
        return _FromWorkers([report]) if report else None

    def shutdown(self) -> None:
        if self._rank:
            self._rank.close()
            self._rank = None
