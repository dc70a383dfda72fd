"""The generations of a store that are not running: which one a call takes up, and when they go.

All of them may be evicted. A call can take up those that an earlier process left, and those that an
exception interrupted; what this process has finished waits for a restart.
"""

import atexit
import contextlib
import dataclasses
import os
import sys

from concordia import DamagedError, Error, NotFoundError
from concordia.transformers import _fingerprint
from concordia.transformers._fingerprint import Fingerprint
from concordia.transformers._record import LOG, Record
from concordia.transformers._session import (
    GENERATE,
    TRAIN,
    Session,
    StorePath,
    check_name,
    session_at,
)


@dataclasses.dataclass
class _Entry:
    stem: str
    fingerprint: Fingerprint
    is_finished: bool = False
    was_reported: bool = False
    is_superseded: bool = False  # by another request to the same model


class Shelf:
    """Hold the session's lock to use it."""

    def __init__(self, session: Session) -> None:
        self.program_is_stopping = False
        self._session = session
        self._unread = session.objects(GENERATE)
        self._entries: dict[str, list[_Entry]] = {}
        self._running: set[str] = set()
        inherited = [each for objects in self._unread.values() for each in objects]
        self._serial = max(map(_serial, inherited), default=0)
        if inherited:
            session.commit(lambda: session.make_evictable(inherited))

    def new_stem(self, name: str) -> str:
        self._serial += 1
        stem = f"{GENERATE}/{name}/{self._serial}"
        self._running.add(stem)
        return stem

    def take(self, name: str, fingerprint: Fingerprint) -> str | None:
        """The stem of the oldest generation that has this fingerprint; else it says why not."""
        entries = self._entries.setdefault(name, [])
        damage = self._read_inherited(name)
        for entry in entries:
            if entry.fingerprint == fingerprint:
                entries.remove(entry)
                self._running.add(entry.stem)
                return entry.stem

        news = [entry for entry in entries if not (entry.is_finished or entry.was_reported)]
        if damage:
            _fingerprint.report_cold_start(name, damage)
        elif news:
            _fingerprint.report_mismatch(name, fingerprint, (entry.fingerprint for entry in news))
        for entry in news:
            parts = _fingerprint.differences(fingerprint, entry.fingerprint)
            entry.is_superseded = _fingerprint.REQUEST_PARTS.issuperset(parts)
            entry.was_reported = True
        return None

    def _read_inherited(self, name: str) -> str | None:
        damage, damaged = None, []
        logs = [each for each in self._unread.pop(name, ()) if each.endswith(LOG)]
        for log in sorted(logs, key=_serial):
            try:
                record = Record.read(self._session.store, _stem(log))
            except NotFoundError:
                continue
            except DamagedError as error:
                damage = str(error)
                damaged.append(log)
                continue
            self._entries[name].append(_Entry(record.stem, record.fingerprint, record.is_finished))
        if damaged:
            self._session.commit(lambda: self._session.drop(damaged))
        return damage

    def release(self, stem: str) -> None:
        self._running.discard(stem)

    def put_back(self, name: str, record: Record) -> None:
        """For the next call like the one that was interrupted."""
        self._entries[name].append(_Entry(record.stem, record.fingerprint, record.is_finished))

    def forget(self, name: str) -> None:
        session = self._session
        objects = session.objects(GENERATE).get(name, [])
        objects = [each for each in objects if _stem(each) not in self._running]
        objects += session.objects(TRAIN).get(name, [])
        if objects:
            session.seal(lambda: session.drop(objects))
        self._unread.pop(name, None)
        self._entries.get(name, []).clear()

    def tidy(self) -> None:
        """So that the next run does just what it would without Concordia."""
        if self.program_is_stopping or self._running:
            return
        stored = self._session.objects(GENERATE)
        spent = []
        for name, entries in self._entries.items():
            kept = {each.stem for each in entries if not (each.is_finished or each.is_superseded)}
            spent += [each for each in stored.get(name, ()) if _stem(each) not in kept]
        if spent:
            self._session.commit(lambda: self._session.drop(spent))


def _stem(name: str) -> str:
    return name.rpartition(".")[0]


def _serial(name: str) -> int:
    return int(_stem(name).rpartition("/")[2])


_shelves: dict[Session, Shelf] = {}
os.register_at_fork(after_in_child=_shelves.clear)


def shelf_of(session: Session) -> Shelf:
    if session not in _shelves:
        _shelves[session] = Shelf(session)
        # Handlers run last to first, so this must follow the opening of the store to precede its end.
        atexit.unregister(_tidy_after_clean_run)
        atexit.register(_tidy_after_clean_run)
    return _shelves[session]


def _tidy_after_clean_run() -> None:
    if hasattr(sys, "last_value") or hasattr(sys, "last_exc"):  # an exception ended the program
        return
    for session, shelf in _shelves.items():
        with session.lock, contextlib.suppress(Error):
            shelf.tidy()


def forget(name: str, *, store: StorePath = None) -> None:
    """Drops the training state of this name, and its generations but for those now running."""
    check_name(name)
    session = session_at(store, None)
    with session.lock:
        if session.has_store():
            shelf_of(session).forget(name)
