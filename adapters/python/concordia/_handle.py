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
import threading
import time
from collections.abc import Callable, Iterator
from ctypes import c_uint64, c_void_p

from concordia import _cuda, _runtime
from concordia._errors import Error, InvalidError, WaitTimeoutError
from concordia._view import View

_SIGNAL_CHECK_SECONDS = 0.05


class Handle:
    """As a context manager, it excludes other threads and gives the open store."""

    def __init__(self) -> None:
        self._pointer = c_void_p()
        self._pid = os.getpid()
        self._lock = threading.RLock()
        self._unlocked_callers: list[int] = []
        self._caller_left = threading.Condition(self._lock)
        self._regions: list[tuple[c_void_p, View]] = []
        # Device memory that the next commit will read, and that commits in flight may.
        self._held: list[View] = []
        self._held_streams: set[int] = set()
        self._in_flight: collections.deque[tuple[int, list[View]]] = collections.deque()

    def open(self, options: _runtime.Options) -> None:
        _runtime.open_store(options, self._pointer)

    def __enter__(self) -> c_void_p:
        # Before the lock, which a thread that the child lacks may hold.
        if os.getpid() != self._pid:
            raise InvalidError("the store was opened before a fork, and is the parent's")
        if not self._pointer:
            raise InvalidError("the store is closed")
        self._lock.acquire()
        return self._pointer

    def __exit__(self, *_: object) -> None:
        self._lock.release()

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

    def close(self) -> None:
        if os.getpid() != self._pid:
            return
        with self._lock:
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

    def context_of(self, view: View) -> contextlib.AbstractContextManager[None]:
        if view._on_device and view.nbytes:
            return _cuda.context_of(view._arrays.addresses[0])
        return contextlib.nullcontext()

    def open_region(self, name: bytes, view: View, tracker: int, granule: int) -> c_void_p:
        region = c_void_p()
        with self as store, self.context_of(view):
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
            self._held.append(view)
            self._held_streams |= view._arrays.streams()

    def write_view(self, name: bytes, offset: int, view: View) -> None:
        with self as store, self.context_of(view):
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
                named = self._held_streams.union(*(view._arrays.streams() for view in views))
                streams = set(map(_cuda.stream_handle, named))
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
        while self._in_flight:
            try:
                _runtime.wait(self._pointer, self._in_flight[0][0], 0)
            except WaitTimeoutError:
                return
            except Error:
                pass
            self._in_flight.popleft()

    def wait(self, ticket: int, timeout: float | None) -> None:
        """In slices, between which Python runs its signal handlers."""
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        while True:
            seconds = min(max(deadline - time.monotonic(), 0), _SIGNAL_CHECK_SECONDS)
            try:
                with self.unlocked() as store:
                    _runtime.wait(store, ticket, math.ceil(seconds * 1000))
            except WaitTimeoutError:
                if time.monotonic() >= deadline:
                    raise
            else:
                with self._lock:
                    while self._in_flight and self._in_flight[0][0] <= ticket:
                        self._in_flight.popleft()
                return
