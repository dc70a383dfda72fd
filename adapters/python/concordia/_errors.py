"""One exception for each concordia_status."""


class Error(Exception):
    """Every failure that Concordia reports."""


class SystemCallError(Error):
    """The operating system refused: memory, permissions, I/O."""


class InvalidError(Error, ValueError):
    """A bad argument or setting, or a call out of order. Nothing was changed."""


class NotFoundError(Error, LookupError):
    """There is no such store, object or counter."""


class IdentityError(Error):
    """The store belongs to another identity."""


class DamagedError(Error):
    """Sealed bytes fail their checksum."""


class LockedError(Error):
    """The store has another writer."""


class FullError(Error):
    """The store has no room for the epoch."""


class VoidError(Error):
    """An epoch was not sealed; see Store.acknowledge."""


class WaitTimeoutError(Error, TimeoutError):
    """The commit is still in flight."""


class BusyError(Error):
    """Too much is in flight."""


class DeviceError(Error):
    """The driver failed or the GPU faulted."""


class UnsupportedError(Error):
    """There is no driver or no NVRTC, or the store is from a later release."""


class ExpiredError(Error):
    """The writer has reused the room of the epoch being read."""


BY_STATUS: dict[int, type[Error]] = {
    1: SystemCallError,
    2: InvalidError,
    3: NotFoundError,
    4: IdentityError,
    5: DamagedError,
    6: LockedError,
    7: FullError,
    8: VoidError,
    9: WaitTimeoutError,
    10: BusyError,
    11: DeviceError,
    12: UnsupportedError,
    13: ExpiredError,
}
