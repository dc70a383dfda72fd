"""The life of a concordia_store: C trusts its caller with what Python must guarantee.

No call runs on a freed handle, whichever thread or signal handler closes it, and no memory is freed
while the runtime may read it. A pointer is one c_void_p that closing sets to NULL, which the
runtime refuses.
"""

import collections
import contextlib
import math
import operator
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from ctypes import c_uint64, c_void_p

from concordia import _aside, _runtime, _signals
from concordia._errors import BusyError, Error, InvalidError, WaitTimeoutError
from concordia._group import Member
from concordia._view import View

_SIGNAL_CHECK_SECONDS = 0.05
_SHARED_MEMORY = "/dev/shm"
_WAITING = "the store cannot be used while it waits for other ranks, or to take over"


class Handle:
    """As a context manager, it excludes other threads and gives the open store. A standby first
    waits there to take over."""

    def __init__(self, member: Member | None) -> None:
        self._pointer = c_void_p()
        self._member = member
        self._gathers = bool(member and member.native.gather)
        self._stands_by = False
        self._is_waiting = False  # for other ranks, or to take over
        self._pid = os.getpid()
        self._needs_only_cpu = False  # to seal an epoch: neither a disk nor a GPU
        self._lock = threading.RLock()
        self._unlocked_callers: list[int] = []
        self._caller_left = threading.Condition(self._lock)
        self._regions: list[tuple[c_void_p, View]] = []
        # Device memory that the next commit will read, and that commits in flight may.
        self._held: list[View] = []
        self._held_streams: set[int] = set()
        self._in_flight: collections.deque[tuple[int, list[View]]] = collections.deque()

    def open(self, options: _runtime.Options) -> None:
        try:
            # A rank waits here for the others, and so does a standby that cannot follow the store.
            if self._member or os.environ.get("CONCORDIA_BOARD"):
                _aside.run(lambda: self._open(options), undo=lambda: self.close(is_abandoned=True))
            else:
                self._open(options)
        except BaseException:
            self.close()
            raise

    def _open(self, options: _runtime.Options) -> None:
        opened, took_over = c_void_p(), c_uint64()
        try:
            _runtime.open_store(options, opened)
            if not options.flags & _runtime.OPEN_READ_ONLY:
                _runtime.counter(opened, b"took_over", took_over)
        finally:
            self._stands_by = bool(took_over.value)
            self._pointer.value = opened.value
        self._needs_only_cpu = _is_in_shared_memory(options.path)

    def _acquire(self) -> c_void_p:
        # Before the lock, which a thread that the child lacks may hold.
        if os.getpid() != self._pid:
            raise InvalidError("the store was opened before a fork, and is the parent's")
        if not self._pointer:
            raise InvalidError("the store is closed")
        self._lock.acquire()
        if self._is_waiting:
            self._lock.release()
            raise BusyError(_WAITING)
        return self._pointer

    def __enter__(self) -> c_void_p:
        if self._stands_by:
            self._take_over()
        return self._acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    @contextlib.contextmanager
    def without_looking(self) -> Iterator[c_void_p]:
        """For what a standby may do before it takes over."""
        store = self._acquire()
        try:
            yield store
        finally:
            self._lock.release()

    def look(self, call: Callable[[], None]) -> None:
        """Makes a call in which a standby would take over. Hold the lock."""
        if not self._stands_by:
            return call()
        # The program's handlers would tidy up, or save their stale state, over the writer's files.
        with _signals.ending_the_process():
            try:
                self._wait_for_others(call)
            finally:
                self._stands_by = False  # an earlier failure would have ended the process

    def _take_over(self) -> None:
        with self.without_looking() as store:
            self.look(lambda: _runtime.sealed(store, _runtime.Point()))

    def _wait_for_others(self, call: Callable[[], None]) -> None:
        try:
            self._is_waiting = True
            if self._gathers:
                _aside.run(call, failure_is_fatal=self._stands_by)
            else:
                call()
        finally:
            self._is_waiting = False

    def cut(self, point: _runtime.Point) -> None:
        with self as store:
            if self._gathers:
                self._wait_for_others(lambda: _runtime.cut(store, point))
            else:
                _runtime.cut(store, point)

    def counter(self, name: bytes) -> int:
        value = c_uint64()
        with self.without_looking() as store:
            _runtime.counter(store, name, value)
        return value.value

    def call(self, function: Callable[..., None], *arguments: object) -> None:
        with self as store:
            function(store, *arguments)

    @contextlib.contextmanager
    def unlocked(self) -> Iterator[c_void_p]:
        """For a long call, during which other threads may do anything but finish closing."""
        thread = threading.get_ident()
        with self as store:
            self._unlocked_callers.append(thread)
        try:
            yield store
        finally:
            with self._lock:
                self._unlocked_callers.remove(thread)
                self._caller_left.notify_all()

    def close(self, *, is_abandoned: bool = False) -> None:
        if os.getpid() != self._pid:
            return
        if self._stands_by:
            # To close is to take over. A program on its way out would wait for that, seeming ready.
            if is_abandoned or sys.exception():
                return
            self._take_over()
        with self._lock:
            if not self._pointer:
                return
            if self._is_waiting:
                raise BusyError(_WAITING)
            store = c_void_p(self._pointer.value)
            for pointer in self._pointer, *(region for region, _ in self._regions):
                pointer.value = None
            ourselves = {threading.get_ident()}
            self._caller_left.wait_for(lambda: ourselves.issuperset(self._unlocked_callers))
            try:
                _runtime.close(store)
            finally:
                self._regions.clear()
                self._held.clear()
                self._in_flight.clear()

    def open_region(self, name: bytes, view: View, tracker: int, granule: int) -> c_void_p:
        region = c_void_p()
        with self.without_looking() as store, view._in_context():
            self._needs_only_cpu &= not view._on_device
            self._regions.append((region, view))
            try:
                _runtime.region_open(store, name, view._native(), tracker, granule, region)
            finally:
                if not region:
                    self._regions.pop()
        return region

    def close_region(self, region: c_void_p) -> None:
        if os.getpid() != self._pid:
            return
        with self._lock:
            if not region:
                return
            if self._is_waiting:
                raise BusyError(_WAITING)
            closing, region.value = c_void_p(region.value), None
            try:
                _runtime.region_close(closing)
            finally:
                self._regions = [each for each in self._regions if each[0] is not region]

    def region_views(self) -> list[View]:
        views = [view for _, view in self._regions]
        for view in views:
            view._arrays.check_in_place()
        return views

    def hold(self, view: View) -> None:
        if view._on_device:
            self._needs_only_cpu = False
            self._held.append(view)
            self._held_streams |= view._arrays.streams()

    def write_view(self, name: bytes, offset: int, view: View) -> None:
        with self as store, view._in_context():
            self.hold(view)
            try:
                _runtime.write_view(store, name, offset, view._native())
            except Error:
                if view._on_device:
                    self._held.pop()
                raise

    def names(self) -> list[bytes]:
        # Looking a name up adds it, and gives 0. A visitor written in Python could be interrupted
        # by Ctrl-C, which ctypes would swallow, and a name with it.
        names: dict[bytes, int] = collections.defaultdict(int)
        self.call(_runtime.list_objects, _runtime.Visitor(operator.getitem), names)
        return list(names)

    def commit(self, step: int, streams: set[int] | None) -> int:
        ticket = c_uint64()
        with self as store:
            self._release_landed()
            for view in self._held:
                view._arrays.check_in_place()
            views = self.region_views() + self._held
            if streams is None:
                streams = self._held_streams.union(*(view._arrays.streams() for view in views))
            try:
                array = (c_void_p * len(streams))(*streams)
                _runtime.commit(store, step, array, len(streams), ticket)
            except Error as error:
                if not isinstance(error, InvalidError):  # the changes will never be read
                    self._held, self._held_streams = [], set()
                raise
            if self._held:
                self._in_flight.append((ticket.value, self._held))
                self._held, self._held_streams = [], set()
        return ticket.value

    def _release_landed(self) -> None:
        while self._in_flight and self._pointer:
            try:
                _runtime.wait(self._pointer, self._in_flight[0][0], 0)
            except WaitTimeoutError:
                return
            except Error:
                pass
            self._in_flight.popleft()

    def wait(self, ticket: int, timeout: float | None) -> None:
        if timeout is None and self._needs_only_cpu:
            # That cannot hang, and with no deadline this thread seals instead of waking another.
            with self.unlocked() as store:
                _runtime.wait(store, ticket, _runtime.FOREVER)
            return
        try:
            self._wait_in_slices(ticket, math.inf if timeout is None else timeout)
        finally:
            if os.getpid() == self._pid:
                with self._lock:
                    self._release_landed()

    def _wait_in_slices(self, ticket: int, timeout: float) -> None:
        """Between them Python runs its signal handlers."""
        deadline = time.monotonic() + timeout
        while True:
            seconds = min(max(deadline - time.monotonic(), 0), _SIGNAL_CHECK_SECONDS)
            try:
                with self.unlocked() as store:
                    return _runtime.wait(store, ticket, math.ceil(seconds * 1000))
            except WaitTimeoutError:
                if time.monotonic() >= deadline:
                    raise


def _is_in_shared_memory(path: bytes | None) -> bool:
    path = path or os.environb.get(b"CONCORDIA_STORE")
    try:
        facts = os.stat(path or _SHARED_MEMORY)
        return facts.st_dev == os.stat(_SHARED_MEMORY).st_dev and os.path.ismount(_SHARED_MEMORY)
    except OSError:
        return False
