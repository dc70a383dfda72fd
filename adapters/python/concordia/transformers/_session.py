"""This process's use of a store, which all its models, names and threads share.

Objects are called KIND/NAME/PART, and a name may hold slashes. Each says itself which model it is
for, so that a model whose weights change at every step still needs only one store.
"""

import contextlib
import copy
import logging
import os
import threading
import time
from collections.abc import Callable, Iterable

from concordia import (
    BusyError,
    DamagedError,
    Error,
    FullError,
    IdentityError,
    InvalidError,
    NotFoundError,
    Store,
    SystemCallError,
    UnsupportedError,
)
from concordia.transformers._ranks import rank_among_several

StorePath = str | os.PathLike[str] | None

IDENTITY = "concordia.transformers 1"
GENERATE, TRAIN = "generate", "train"
NAME_BYTES = 200

# A refusal makes the cleaner evict, for which no commit waits.
_PAUSES_FOR_ROOM = (0.005, 0.02, 0.075, 0.3)

logger = logging.getLogger("concordia.transformers")


class Session:
    """Hold `lock` to use it. Every commit is waited for, so a failure concerns one caller alone."""

    def __init__(self, path: str | None) -> None:
        self.lock = threading.RLock()
        self._path = path
        self.capacity: int | None = None
        self._store: Store | None = None
        self._open_failure: Error | None = None
        self._is_sealing = False
        self._was_full = False  # then no step waits for room, until one has found some
        self._mentioned: set[type[Error]] = set()  # by the runtime, at its first of each kind
        self._explained: set[type[Error]] = set()

    @property
    def store(self) -> Store:
        """One that did not open is not tried again: the program has gone on without its state."""
        if self._open_failure:
            raise copy.copy(self._open_failure)  # whose traceback would keep the caller's tensors
        if self._store is None:
            try:
                self._store = self._open()
            except Error as error:
                self._open_failure = None if isinstance(error, InvalidError) else copy.copy(error)
                raise
        return self._store

    def _open(self) -> Store:
        try:
            return Store(self._path, identity=IDENTITY, capacity=self.capacity)
        except DamagedError as error:
            store = Store(self._path, identity=IDENTITY, capacity=self.capacity, fresh=True)
            logger.warning("concordia: starting cold, in a new store: %s", error)
            return store

    def has_store(self) -> bool:
        try:
            if self._store is None:
                Store(self._path, read_only=True).close()
        except NotFoundError:
            return False
        return True

    def is_usable(self) -> bool:
        """Says once why not. A bad argument or setting is raised."""
        try:
            return self.store is not None
        except InvalidError:
            raise
        except Error as error:
            self.explain(error)
            return False

    def explain(self, error: Error) -> None:
        if type(error) not in self._explained:
            self._explained.add(type(error))
            advice = "; give it a store of its own" if isinstance(error, IdentityError) else ""
            logger.warning("concordia: running unprotected: %s%s", error, advice)

    def objects(self, kind: str) -> dict[str, list[str]]:
        """Those of one kind, by the name that the user gave."""
        found: dict[str, list[str]] = {}
        for each in self.store.names():
            if each.startswith(f"{kind}/"):
                found.setdefault(each[len(kind) + 1 :].rpartition("/")[0], []).append(each)
        return found

    def commit(self, change: Callable[[], object], *, steps: int = 0) -> bool:
        """As seal_when_there_is_room, but a failure is one message."""
        mentioned = set(self._mentioned)
        try:
            self.seal_when_there_is_room(change, steps)
        except Error as error:
            if type(error) in self._mentioned - mentioned:
                self._explained.add(type(error))
            self.explain(error)
            return False
        return True

    def seal_when_there_is_room(self, change: Callable[[], object], steps: int = 0) -> None:
        """It may call `change` several times."""
        for pause in () if self._was_full else _PAUSES_FOR_ROOM:
            try:
                return self.seal(change, steps)
            except FullError:
                self._was_full = True
                time.sleep(pause)
        return self.seal(change, steps)

    def seal(self, change: Callable[[], object], steps: int = 0) -> None:
        """Seals all that `change` does, or nothing. `steps` are tokens or steps of training."""
        store = self.store
        if self._is_sealing:
            raise BusyError("a signal handler cannot commit in the middle of another commit")
        try:
            self._is_sealing = True
            change()
            store.commit(store.sealed.step + steps).wait()
        except BaseException as error:
            if isinstance(error, Error) and not isinstance(error, InvalidError | NotFoundError):
                self._mentioned.add(type(error))
                store.acknowledge()
            else:
                # As after Ctrl-C. Only closing keeps half a step out of the next commit.
                self._store = None
                with contextlib.suppress(Error):
                    store.close()
            raise
        finally:
            self._is_sealing = False
        if steps:
            self._was_full = False

    def drop(self, objects: Iterable[str]) -> None:
        for each in objects:
            with contextlib.suppress(NotFoundError):
                self.store.drop(each)

    def make_evictable(self, objects: Iterable[str]) -> None:
        for each in objects:
            with contextlib.suppress(NotFoundError):
                self.store.set_cache(each)


class _RankSession(Session):
    """One rank's own store, in a folder that all ranks are given."""

    def __init__(self, folder: str | None, rank: int) -> None:
        super().__init__(folder and os.path.join(folder, f"rank-{rank}"))
        self._folder = folder

    def _open(self) -> Store:
        if not self._folder:
            raise UnsupportedError(
                "several ranks need a folder for their stores; set CONCORDIA_STORE"
            )
        try:
            os.makedirs(self._folder, 0o700, exist_ok=True)
        except OSError as error:
            raise SystemCallError(f"cannot make a folder for the ranks' stores: {error}") from None
        return super()._open()

    def has_store(self) -> bool:
        return bool(self._folder) and super().has_store()


_sessions: dict[tuple[str | None, int | None], Session] = {}
os.register_at_fork(after_in_child=_sessions.clear)


def session_at(path: StorePath, capacity: int | None) -> Session:
    given = None if path is None else os.path.abspath(path)
    named = given or os.environ.get("CONCORDIA_STORE")
    place, rank = os.path.realpath(named) if named else None, rank_among_several()
    session = Session(given) if rank is None else _RankSession(place, rank)
    session = _sessions.setdefault((place, rank), session)
    session.capacity = capacity or session.capacity
    return session


def check_name(name: str) -> None:
    if not isinstance(name, str):
        raise TypeError(f"the name must be a str, not {type(name).__name__}")
    if not name.isprintable() or not 0 < len(name.encode()) <= NAME_BYTES:
        raise InvalidError(f"the name {name!r} is not 1 to {NAME_BYTES} bytes of printable text")
