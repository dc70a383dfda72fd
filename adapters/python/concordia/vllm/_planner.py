"""The scheduler's half of the connector: it decides which blocks are saved and loaded.

Blocks are loaded in what vLLM calls the asynchronous way: a request waits a step for the outcome.
So nothing is ever computed from a block that failed to load, or shares it, or is saved after it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from concordia._errors import Error
from concordia.vllm._adapters import Adapters
from concordia.vllm._names import BASE_MODEL, Chain, adapter_of
from concordia.vllm._notices import Notices
from concordia.vllm._protocol import Block, Plan, Report, Unprotected

# As shares of the store. Its cleaner keeps an eighth free, which one step must not exhaust.
_STEP_SHARE = 1 / 16
_REQUEST_SHARE = 1 / 2  # a longer request would evict its own first blocks
_SHARE_BETWEEN_TOUCHES = 1 / 8

_TableOf = Callable[[str], Sequence[int]]  # a request's block table, by its id


@dataclass
class _Followed:
    request: Any
    chain: Chain
    offered: int = 0  # leading blocks that the ranks have been asked to save
    first_restorable: int = 0  # as of the latest count


class Planner:
    def __init__(
        self, reports: Sequence[Report], block_size: int, started_ns: int, notices: Notices
    ) -> None:
        self._block_size, self._notices = block_size, notices
        self._room = min(report.room for report in reports)
        # What every rank is believed to hold. A mistake costs a failed load, or a recomputation.
        self._held = set.intersection(*(report.found for report in reports))
        self._adapters_at_start = set(map(adapter_of, self._held))
        self._adapters = Adapters(started_ns)
        self._followed: dict[str, _Followed] = {}
        self._on_trial: dict[str, int] = {}  # how many tokens each had when it was restored
        self._saved_since_touches = 0
        self._plan = Plan()

    def follow(self, request: Any) -> None:
        lora = request.lora_request
        try:
            digest = self._adapters.digest(lora) if lora else BASE_MODEL
            if request.prompt_embeds is not None:
                raise Unprotected("its prompt is given as embeddings")
            if request.resumable:
                raise Unprotected("its input is streamed")
        except (Error, OSError) as reason:
            self._leave_out(reason)
            return
        chain = Chain(request, self._block_size, digest)
        self._followed[request.request_id] = _Followed(request, chain)

        if chain.nameless_from is not None:
            self._leave_out("its media are not identified by their hashes")
        if self._adapters_at_start and adapter_of(chain.scope) not in self._adapters_at_start:
            which = f"the adapter {lora.lora_name!r}" if lora else "the base model"
            self._notices.say(digest, f"starting cold with {which}, of which no block is saved")

    def forget(self, request: Any) -> None:
        if followed := self._followed.pop(request.request_id, None):
            self._touch(followed)

    def count_restorable(self, request: Any, computed: int) -> int:
        """The tokens after `computed` that every rank holds, short of the last."""
        followed = self._followed.get(request.request_id)
        if not followed or not self._adapter_is_sound(followed):
            return 0
        first = end = computed // self._block_size
        last = followed.chain.extend((request.num_tokens - 1) // self._block_size)
        while end < last and followed.chain.names[end] in self._held:
            end += 1
        followed.first_restorable = first
        return (end - first) * self._block_size

    def admit(self, request: Any, table: Sequence[int], restored: int) -> None:
        """The request has new blocks, and vLLM wants `restored` of the tokens that were counted."""
        if not (followed := self._followed.get(request.request_id)):
            return
        followed.offered = 0
        if restored:
            first, names = followed.first_restorable, followed.chain.names
            span = range(first, first - (-restored // self._block_size))
            self._plan.loads[request.request_id] = [Block(names[i], table[i]) for i in span]
            self._on_trial[request.request_id] = request.num_tokens

    def plan_saves(self, scheduled: Mapping[str, int], table_of: _TableOf) -> None:
        allowance = max(int(self._room * _STEP_SHARE), 1)
        for request_id, token_count in scheduled.items():
            if not (followed := self._followed.get(request_id)):
                continue
            # Drafts and placeholders lie beyond num_tokens; the last sampled token is computed now.
            request = followed.request
            settled = min(request.num_computed_tokens + token_count, request.num_tokens)
            if settled // self._block_size > followed.offered:
                allowance -= self._offer(followed, settled // self._block_size, allowance, table_of)

        if self._saved_since_touches >= self._room * _SHARE_BETWEEN_TOUCHES:
            self._saved_since_touches = 0
            for followed in self._followed.values():
                self._touch(followed)

    def take_plan(self) -> Plan:
        self._on_trial = {
            request_id: length
            for request_id, length in self._on_trial.items()
            if request_id in self._followed
            and self._followed[request_id].request.num_tokens == length
        }
        plan, self._plan = self._plan, Plan()
        plan.on_trial = bool(self._on_trial)
        return plan

    def learn(self, report: Report) -> None:
        self._held -= report.evicted
        self._held -= report.unsaved
        for followed in self._followed.values() if report.unsaved else ():
            for index, name in enumerate(followed.chain.names[: followed.offered]):
                if name in report.unsaved:
                    followed.offered = index
                    break

    def _offer(self, followed: _Followed, full: int, allowance: int, table_of: _TableOf) -> int:
        """Says how many blocks are new. What exceeds the allowance waits for a later step."""
        limit = int(self._room * _REQUEST_SHARE)
        if full > limit:
            self._notices.say_unprotected(
                "full",
                f"the store is full at {limit * self._block_size} tokens of a request, and the "
                "rest would be recomputed; remove it, and raise --size or CONCORDIA_SIZE",
            )
        end = followed.chain.extend(min(full, limit))
        if end <= followed.offered or not self._adapter_is_sound(followed):
            return 0
        table, new = table_of(followed.request.request_id), 0
        for index in range(followed.offered, end):
            name = followed.chain.names[index]
            if name not in self._held:
                if new == allowance:
                    break
                new += 1
                self._held.add(name)
            # Even one that is held: the ranks write it only if it has been evicted.
            self._plan.saves.append(Block(name, table[index]))
            followed.offered += 1
        self._saved_since_touches += new
        return new

    def _touch(self, followed: _Followed) -> None:
        """A block is useless without those before it, so the last must be evicted first."""
        self._plan.touches += reversed(followed.chain.names[: followed.offered])

    def _adapter_is_sound(self, followed: _Followed) -> bool:
        try:
            if lora := followed.request.lora_request:
                self._adapters.check(lora)
        except (Error, OSError) as reason:
            del self._followed[followed.request.request_id]
            self._leave_out(reason)
            return False
        return True

    def _leave_out(self, reason: object) -> None:
        self._notices.say_unprotected(str(reason), f"a request runs unprotected: {reason}")
