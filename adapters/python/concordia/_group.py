"""Groups: one store for each rank of a split model."""

import ctypes
import dataclasses
import math
from collections.abc import Callable, Sequence

from concordia import _aside, _runtime
from concordia._errors import InvalidError
from concordia._runtime import unsigned


@dataclasses.dataclass(frozen=True, kw_only=True)
class Group:
    """Makes a Store one rank of several, which all go back to the newest step that all sealed.

    `rank` and `size` are by default the launcher's. The ranks meet in the store's folder, within
    `timeout` seconds, or else through `gather`: an all-gather, which takes this rank's bytes and
    returns every rank's, in order.
    """

    rank: int | None = None
    size: int | None = None
    timeout: float | None = None
    gather: Callable[[bytes], Sequence[bytes]] | None = None

    def __post_init__(self) -> None:
        if (self.rank is None) != (self.size is None):
            raise InvalidError("a group takes both rank and size, or neither")
        if self.rank is not None and self.size is not None:
            if not unsigned(self.size, "group's size", 2**32):
                raise InvalidError("the group's size is 0")
            unsigned(self.rank, "rank", self.size)
        if self.timeout is not None and not 0 < self.timeout < math.inf:
            raise InvalidError(f"the group's timeout is {self.timeout}")
        if self.gather is None:
            return
        if not callable(self.gather):
            raise TypeError(f"the gather must be callable, not {type(self.gather).__name__}")
        if self.size is None:
            raise InvalidError("a group with a gather needs its rank and size")
        if self.timeout is not None:
            raise InvalidError("a group with a gather takes no timeout; the gather has its own")


class Member:
    """A group as the runtime sees it. It must outlive the store, and needs _aside to gather."""

    def __init__(self, group: Group) -> None:
        if not isinstance(group, Group):
            raise TypeError(f"the group must be a Group, not {type(group).__name__}")
        self._group = group
        self.native = _runtime.Group(
            ctypes.sizeof(_runtime.Group),
            rank=group.rank or 0,
            size=group.size or 0,
            timeout_ms=unsigned(math.ceil((group.timeout or 0) * 1000), "timeout in milliseconds"),
            gather=_runtime.Gather()
            if group.gather is None
            else _runtime.Gather(self._called_back),
        )

    def _called_back(self, _: object, mine: int, everyones: int, length: int) -> int:
        ours = ctypes.string_at(mine, length)
        parts = _aside.ask(lambda: self._gather(ours))
        if parts is None:
            return 1
        ctypes.memmove(everyones, parts, len(parts))
        return 0

    def _gather(self, ours: bytes) -> bytes:
        group = self._group
        assert group.gather and group.rank is not None
        parts = [bytes(memoryview(part)) for part in group.gather(ours)]
        if len(parts) != group.size:
            raise InvalidError(f"the gather returned {len(parts)} parts for {group.size} ranks")
        for rank, part in enumerate(parts):
            if len(part) != len(ours):
                raise InvalidError(
                    f"the gather returned {len(part)} bytes for rank {rank}, not {len(ours)}"
                )
        if parts[group.rank] != ours:
            raise InvalidError(f"the gather did not return this rank's bytes as part {group.rank}")
        return b"".join(parts)
