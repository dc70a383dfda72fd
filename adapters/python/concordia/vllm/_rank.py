"""One rank's half of the connector: it carries out plans on its own pool and store."""

import collections
import contextlib
from collections.abc import Iterator

from concordia._errors import (
    BusyError,
    DamagedError,
    Error,
    FullError,
    NotFoundError,
    VoidError,
    WaitTimeoutError,
)
from concordia._store import Store, Ticket
from concordia.vllm._folder import Identity, open_store, store_path
from concordia.vllm._pool import Pool
from concordia.vllm._protocol import Block, Plan, Report, Unprotected, explain

# While a restore is on trial, this object's size counts the processes in a row that would have died
# on one, were this one to die now.
_STRIKES = "strikes"
_STRIKE_LIMIT = 3

_LEAST_ROOM = 8  # blocks
_EVICTIONS_BETWEEN_LISTINGS = 1 / 32  # of the room


class Rank:
    """Once it is open, nothing raises: a failure ends its work, and is in the next report."""

    def __init__(self, pool: Pool, identity: Identity) -> None:
        self._pool = pool
        self._report = Report()
        self._failed = False
        self._on_trial = False
        self._written: list[str] = []  # since the last commit
        self._in_flight: collections.deque[tuple[Ticket, list[str]]] = collections.deque()
        self._evictions_seen = 0

        path = store_path(identity)
        self._store, why_cold = open_store(path, identity)
        self._strikes = self._store.size(_STRIKES) if _STRIKES in self._store else 0
        if self._strikes >= _STRIKE_LIMIT:
            self._store.close()
            self._store = Store(path, identity=str(identity), fresh=True)
            why_cold = f"vLLM died {self._strikes} times in a row on state restored from {path}"
            self._strikes = 0
        if why_cold:
            self._report.notices["cold"] = f"starting cold: {why_cold}"

        self._step = self._store.sealed.step
        self._room = self._report.room = path.stat().st_size // pool.block_bytes
        if self._room < _LEAST_ROOM:
            self._store.close()
            raise Unprotected(
                f"{path} is too small for blocks of {pool.block_bytes} bytes; "
                "remove it, and raise --size or CONCORDIA_SIZE"
            )
        self._names = self._list()
        self._report.found = set(self._names)
        if self._strikes:
            self._record_trial(False)

    def warm_up(self) -> None:
        """Even a read that finds nothing maps the store for the GPU and compiles the executor,
        which would otherwise hold up the first request."""
        with self._guard(), contextlib.suppress(NotFoundError):
            self._pool.scatter(self._store, Block("nothing", 0))

    def load(self, plan: Plan) -> list[Block]:
        """Scatters into the pool, and returns the blocks that it could not fill."""
        if plan.on_trial != self._on_trial:
            self._record_trial(plan.on_trial)
        missed = []
        for blocks in plan.loads.values():
            rest = blocks[self._load_prefix(blocks) :]
            self._report.unsaved.update(block.name for block in rest[:1])
            missed += rest
        return missed

    def save(self, plan: Plan) -> None:
        """Gathers at this point of the compute stream, so the blocks may be reused afterwards."""
        if self._failed or not (plan.saves or plan.touches or self._in_flight):
            return
        with self._guard():
            try:
                self._settle()
                if plan.saves:
                    self._note_evictions()
                for block in plan.saves:
                    if not self._touch(block.name):
                        self._write(block)
            except Error:
                self._report.unsaved.update(block.name for block in plan.saves)
                raise
            for name in plan.touches:
                self._touch(name)
            if self._written:
                self._commit()

    def take_report(self) -> Report | None:
        if self._report == Report():
            return None
        report, self._report = self._report, Report()
        return report

    def close(self) -> None:
        if self._on_trial:
            self._record_trial(False)
        self._failed = True
        with contextlib.suppress(Error):  # the runtime has reported the epoch that failed
            self._store.close()

    def _load_prefix(self, blocks: list[Block]) -> int:
        loaded = 0
        if self._failed:
            return loaded
        with self._guard():
            try:
                for block in blocks:
                    self._pool.scatter(self._store, block)
                    loaded += 1
            except NotFoundError:
                pass  # evicted
            except DamagedError as damage:
                self._report.notices["cold"] = f"recomputing what is damaged: {damage}"
                # The rest will be computed anyway, and may be damaged too.
                self._drop([block.name for block in blocks[loaded:]])
        return loaded

    def _drop(self, names: list[str]) -> None:
        self._report.unsaved.update(names)
        for name in names:
            self._store.drop(name)
        self._commit()

    def _touch(self, name: str) -> bool:
        """Says whether the store has it, without waiting for the commits in flight."""
        try:
            self._store.set_cache(name)
        except NotFoundError:
            return False
        return True

    def _write(self, block: Block) -> None:
        self._written.append(block.name)
        self._names.add(block.name)
        self._pool.gather(self._store, block)
        self._store.set_cache(block.name)

    def _commit(self) -> Ticket:
        self._step += 1
        ticket = self._store.commit(self._step)
        self._in_flight.append((ticket, self._written))
        self._written = []
        return ticket

    def _settle(self) -> None:
        with contextlib.suppress(WaitTimeoutError):
            while self._in_flight:
                self._in_flight[0][0].wait(0)
                self._in_flight.popleft()

    def _record_trial(self, on_trial: bool) -> None:
        if self._failed:
            return
        with self._guard():
            self._store.truncate(_STRIKES, self._strikes + 1 if on_trial else 0)
            ticket = self._commit()
            self._on_trial = on_trial
            if on_trial:
                ticket.wait()

    def _note_evictions(self) -> None:
        """Only a listing tells what went, so the scheduler is left a little out of date."""
        evictions = self._store.counter("evicted")
        if evictions - self._evictions_seen > self._room * _EVICTIONS_BETWEEN_LISTINGS:
            names = self._list()
            self._report.evicted |= self._names - names
            self._names, self._evictions_seen = names, evictions

    def _list(self) -> set[str]:
        return set(self._store.names()) - {_STRIKES}

    @contextlib.contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            try:
                yield
            except (FullError, VoidError, BusyError):
                # The runtime has said why, and these pass.
                self._store.acknowledge()
                self._report.unsaved.update(self._written, *(names for _, names in self._in_flight))
                self._written = []
                self._in_flight.clear()
        except Exception as error:  # noqa: BLE001 - the server comes first
            self._failed = True
            self._report.failure = explain(error)
