"""One call of generate against the store: taking up where it was, and logging each token."""

import contextlib
import logging
from collections.abc import Sequence
from typing import Any

import torch

from concordia import Error, NotFoundError
from concordia.transformers import _kv
from concordia.transformers._fingerprint import Fingerprint, report_cold_start
from concordia.transformers._record import LOG, Record, Step
from concordia.transformers._session import Session, logger
from concordia.transformers._shelf import shelf_of

_MOST_FRUITLESS_RESUMPTIONS = 3


class Generation:
    def __init__(
        self,
        session: Session,
        name: str,
        generators: Sequence[torch.Generator],
        *,
        returns_cache: bool,
    ) -> None:
        self._session = session
        self._name = name
        self._generators = generators
        self._returns_cache = returns_cache
        self._record: Record | None = None  # None while unprotected
        self._logged_cache: object = None

    def start(self, fingerprint: Fingerprint, cache: Any) -> Sequence[Step]:
        """Returns the steps that were already taken, after which `cache` now stands."""
        with self._session.lock:
            if not self._session.is_usable():
                return ()
            try:
                self._shelf = shelf_of(self._session)
                stem = self._shelf.take(self._name, fingerprint)
            except Error as error:
                self._session.explain(error)
                return ()
            if stem and (resumed := self._take_up(stem, fingerprint)):
                record, entries = resumed
            else:
                self._record = Record(self._shelf.new_stem(self._name), fingerprint)
                self._record.begin(self._generators)
                return ()
        if entries:
            _kv.fill(cache, record.groups, entries, record.steps[-1].cached)
        self._logged_cache = cache
        level = logging.INFO if record.is_finished else logging.WARNING
        logger.log(level, "concordia: resuming %r after token %d", self._name, len(record.steps))
        return tuple(record.steps)

    def _take_up(self, stem: str, fingerprint: Fingerprint) -> tuple[Record, list[Any]] | None:
        """All is read, and so verified, before anything of the program's is changed."""
        session = self._session
        record = Record(stem, fingerprint)
        try:
            self._record = record = Record.read(session.store, stem)
            if record.fruitless_resumptions >= _MOST_FRUITLESS_RESUMPTIONS:
                times = record.fruitless_resumptions
                reason = f"the program has died on resuming it, {times} times in a row"
            else:
                is_needed = self._returns_cache or not record.is_finished
                entries = record.read_cache(session.store) if is_needed else []
                if not record.is_finished:
                    self._claim(record)
                return record, entries
        except NotFoundError:
            reason = "the store has evicted it, for lack of room"
        except Error as error:
            reason = str(error)
        report_cold_start(self._name, reason)
        self._discard(record)
        return None

    def _claim(self, record: Record) -> None:
        def change() -> None:
            for each in record.objects:
                self._session.store.set_cache(each, evictable=False)
            record.write_resumptions(self._session.store, record.fruitless_resumptions + 1)

        self._session.seal_when_there_is_room(change)
        record.fruitless_resumptions += 1

    def restore_generators(self) -> None:
        assert self._record
        self._record.restore_generators(self._generators)

    def log(self, cache: Any, tokens: Sequence[int], done: Sequence[bool]) -> None:
        """On return the step is sealed, or else the generation is gone from the store."""
        if not (record := self._record):
            return
        session, length = self._session, _kv.length_of(cache)
        # Some models start a new cache, as Phi-3 does where its RoPE changes.
        follows_on = cache is self._logged_cache and length == record.steps[-1].cached + 1
        outdated = record.objects if record.steps and not follows_on else []
        if not follows_on:
            record.groups = _kv.groups_of(cache)
        drawn = record.add(Step(length, tokens, done), self._generators)

        def change() -> None:
            store = session.store
            session.drop(outdated)
            if follows_on:
                record.write_last_step(store, drawn)
            else:
                record.write_log(store)
            if record.fruitless_resumptions:
                record.write_resumptions(store, 0)
            if self._returns_cache or not record.is_finished:
                record.write_cache(store, cache, length - 1 if follows_on else 0)
            else:
                session.drop(record.kv_objects)
            if record.is_finished:
                session.make_evictable(record.objects)

        with session.lock:
            if session.commit(change, steps=1):
                self._logged_cache, record.fruitless_resumptions = cache, 0
            else:
                # A restart would otherwise go back to it, and pass off tokens already seen as new.
                self._discard(record, outdated)

    def _discard(self, record: Record, more: Sequence[str] = ()) -> None:
        self._record = None
        self._shelf.release(record.stem)
        self._session.commit(lambda: self._session.drop([*record.objects, *more]))

    def end(self, interruption: BaseException | None) -> None:
        if not (record := self._record):
            return
        session = self._session
        with session.lock, contextlib.suppress(Error):
            self._shelf.release(record.stem)
            if interruption is None:
                return
            self._shelf.program_is_stopping |= not isinstance(interruption, Exception)
            if record.stem + LOG in session.store:
                self._shelf.put_back(self._name, record)
                session.commit(lambda: session.make_evictable(record.objects))
