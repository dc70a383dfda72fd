"""Stores, regions and tickets."""

import ctypes
import os
import warnings
import weakref
from collections.abc import Iterable
from ctypes import c_uint64, c_void_p
from typing import Literal, NamedTuple, NoReturn, Self, SupportsIndex

from concordia import _cuda, _runtime
from concordia._errors import Error, InvalidError, NotFoundError
from concordia._group import Group, Member
from concordia._handle import Handle
from concordia._runtime import text, unsigned
from concordia._view import View, as_view

Tracker = Literal["declared", "hashed", "shadow", "immutable", "traced"]


class Point(NamedTuple):
    """A sealed epoch. All zero in a store that has none."""

    epoch: int
    step: int
    history: int


class _Closable:
    def close(self) -> None:
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            self.close()
        except Error:
            # It is most likely the very failure that is on its way up.
            if kind is None:
                raise

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a concordia.{type(self).__name__} cannot be copied or pickled")


class Store(_Closable):
    """A log of named byte arrays, whose changes become visible together when a commit is sealed.

    `identity` names all that gives the bytes their meaning; a store refuses any other, unless
    `fresh` replaces it. A reader needs none. Any thread may use a store, but no forked child.
    With a `group`, `path` is a folder for all its ranks, and opening waits for them.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        identity: str | None = None,
        capacity: int | None = None,
        fresh: bool = False,
        read_only: bool = False,
        epoch: int | None = None,
        keep: int | None = None,
        group: Group | None = None,
    ) -> None:
        if fresh and read_only:
            raise InvalidError("a store cannot be opened both fresh and read-only")
        encoded_path = None if path is None else os.fsencode(path)
        if encoded_path and b"\0" in encoded_path:
            raise InvalidError(f"the path {path!r} holds a NUL")
        member = None if group is None else Member(group)
        options = _runtime.Options(
            ctypes.sizeof(_runtime.Options),
            path=encoded_path,
            identity=None if identity is None else text(identity, "identity"),
            capacity=unsigned(capacity or 0, "capacity"),
            flags=_runtime.OPEN_FRESH if fresh else _runtime.OPEN_READ_ONLY if read_only else 0,
            epoch=unsigned(epoch or 0, "epoch"),
            keep=unsigned(keep or 0, "epoch to keep"),
            group=ctypes.pointer(member.native) if member else None,
        )
        self._handle = Handle(member)
        weakref.finalize(self, _close_abandoned, self._handle)
        self._handle.open(options)

    def close(self) -> None:
        """Waits for the commits in flight, and discards changes that were not committed."""
        self._handle.close()

    @property
    def sealed(self) -> Point:
        """The newest epoch sealed so far."""
        point = _runtime.Point()
        self._handle.call(_runtime.sealed, point)
        return _point(point)

    def cut(self) -> Point:
        """The newest epoch that no failure can take back: in a group, this rank's at the newest
        step that all have sealed. With a `gather`, every rank must call it."""
        point = _runtime.Point()
        self._handle.cut(point)
        return _point(point)

    def counter(self, name: str) -> int:
        """One of the counters that docs/operations.md lists."""
        return self._handle.counter(text(name, "counter"))

    def region(
        self, name: str, data: object, tracker: Tracker = "hashed", *, granule: int | None = None
    ) -> "Region":
        """Binds an object to a view or an array. Call restore() before the next commit."""
        if tracker not in _runtime.TRACKERS:
            raise InvalidError(f"the tracker is {tracker!r}, not {', '.join(_runtime.TRACKERS)}")
        view = as_view(data)
        view._check_fillable()
        if not view.nbytes:
            raise InvalidError(f"the region {name!r} would be empty")
        settings = _runtime.TRACKERS[tracker], unsigned(granule or 0, "granule", 2**32)
        return Region(self, self._handle.open_region(_name(name), view, *settings))

    def restore(self, stream: object = None) -> Point:
        """Fills the regions declared since the last restore from the newest sealed epoch."""
        point = _runtime.Point()
        with self._handle.without_looking() as store:
            handle = _one_stream(stream, self._handle.region_views())
            self._handle.look(lambda: _runtime.restore(store, handle, point))
        return _point(point)

    def write(self, name: str, data: object, offset: int = 0) -> None:
        """Adds a view, an array or bytes to the next commit. Host memory is copied at once;
        device memory is read at the commit's place in stream order."""
        self._write(name, data, unsigned(offset, "offset", _runtime.APPEND))

    def append(self, name: str, data: object) -> None:
        """Writes at the object's end, counting changes that are not yet sealed."""
        self._write(name, data, _runtime.APPEND)

    def _write(self, name: str, data: object, offset: int) -> None:
        if isinstance(data, bytes):
            self._handle.call(_runtime.write, _name(name), offset, data, len(data))
        else:
            self._handle.write_view(_name(name), offset, as_view(data))

    def truncate(self, name: str, size: int) -> None:
        self._handle.call(_runtime.truncate, _name(name), unsigned(size, "size"))

    def drop(self, name: str) -> None:
        self._handle.call(_runtime.drop, _name(name))

    def set_cache(self, name: str, evictable: bool = True) -> None:
        """Lets the store drop the object when room runs out, or takes it back."""
        self._handle.call(_runtime.set_cache, _name(name), bool(evictable))

    def read(self, name: str, offset: int = 0, size: int | None = None) -> bytes:
        """Bytes of the newest sealed epoch, by default up to the object's end."""
        offset = unsigned(offset, "offset")
        with self._handle as store:
            available = self.size(name) - offset
            size = max(available, 0) if size is None else unsigned(size, "size")
            if size > available:
                raise InvalidError(
                    f"cannot read {size} bytes at offset {offset} of {name!r}, "
                    f"which has {available + offset}"
                )
            buffer = ctypes.create_string_buffer(size)
            _runtime.read(store, _name(name), offset, buffer, size)
        return buffer.raw

    def read_into(self, name: str, data: object, offset: int = 0, *, stream: object = None) -> None:
        """Fills a view or an array. On the device, that is complete when this returns."""
        view = as_view(data)
        view._check_fillable()
        offset = unsigned(offset, "offset")
        with self._handle as store, view._in_context():
            handle = _one_stream(stream, [view])
            _runtime.read_view(store, _name(name), offset, view._native(), handle)

    def size(self, name: str) -> int:
        size = c_uint64()
        self._handle.call(_runtime.size, _name(name), size)
        return size.value

    def __contains__(self, name: str) -> bool:
        try:
            self.size(name)
        except NotFoundError:
            return False
        return True

    def names(self) -> list[str]:
        """The objects of the newest sealed epoch, in byte order."""
        return [name.decode(errors="surrogateescape") for name in self._handle.names()]

    def commit(self, step: int, streams: Iterable[object] | None = None) -> "Ticket":
        """Starts an epoch without waiting for it. `streams` lists every stream that writes the
        device memory concerned; by default they are those that the arrays' libraries name."""
        handles = None if streams is None else set(map(_cuda.stream_handle, streams))
        return Ticket(self, self._handle.commit(unsigned(step, "step"), handles))

    def acknowledge(self) -> Point:
        """Lets commits go on after a failed epoch. Make again the explicit changes since the
        epoch that this returns; open regions need nothing."""
        point = _runtime.Point()
        self._handle.call(_runtime.acknowledge, point)
        return _point(point)

    def keep(self, epoch: int | None) -> None:
        """Keeps this epoch and all later ones readable, until the next call. None lets them go."""
        self._handle.call(_runtime.keep, unsigned(epoch or 0, "epoch"))

    def compact(self, *, erase: bool = False) -> None:
        """Gives up the earlier epochs. `erase` also zeroes all that was dropped or overwritten."""
        with self._handle.unlocked() as store:
            _runtime.compact(store, _runtime.COMPACT_ERASE if erase else 0)


class Region(_Closable):
    """An object that follows memory; see Store.region. It stays open until it or its store is
    closed, whether or not this is kept."""

    def __init__(self, store: Store, pointer: c_void_p) -> None:
        self._store = store
        self._pointer = pointer

    def mark(self, first: SupportsIndex, count: SupportsIndex = 1) -> None:
        """Names entries of a declared region for the next commit to log."""
        entries = unsigned(first, "first entry"), unsigned(count, "count")
        with self._store._handle:
            _runtime.mark(self._open_pointer(), *entries)

    def mark_device(self, entries: object) -> None:
        """The same from a device array of int32 or int64, in which negative elements are padding.
        It is read at the commit's place in stream order."""
        view = View(entries)
        address, count, width = view._arrays.as_indices()
        handle = self._store._handle
        with handle, view._in_context():
            handle.hold(view)
            _runtime.mark_device(self._open_pointer(), address, count, width)

    def close(self) -> None:
        """Waits for the commits in flight, and lets go of the memory. The object stays."""
        self._store._handle.close_region(self._pointer)

    def _open_pointer(self) -> c_void_p:
        if not self._pointer:
            raise InvalidError("the region is closed")
        return self._pointer


class Ticket:
    """A commit that may still be in flight."""

    def __init__(self, store: Store, number: int) -> None:
        self._store = store
        self._number = number

    def wait(self, timeout: float | None = None) -> None:
        """Returns once the epoch is sealed. VoidError says that it never will be, and
        WaitTimeoutError that `timeout` seconds did not tell."""
        if timeout is not None and not timeout >= 0:
            raise InvalidError(f"the timeout is {timeout}")
        self._store._handle.wait(self._number, timeout)


def _name(name: str) -> bytes:
    return text(name, "object's name")


def _point(point: _runtime.Point) -> Point:
    return Point(point.epoch, point.step, point.history)


def _one_stream(stream: object, views: Iterable[View]) -> int:
    if stream is not None:
        return _cuda.stream_handle(stream)
    streams = {each for view in views for each in view._arrays.streams()}
    if len(streams) > 1:
        raise InvalidError("the arrays are on several streams; synchronise them, and name one")
    return streams.pop() if streams else 0


def _close_abandoned(handle: Handle) -> None:
    try:
        handle.close(is_abandoned=True)
    except Error as error:
        warnings.warn(f"a store was never closed, and {error}", RuntimeWarning, stacklevel=1)
