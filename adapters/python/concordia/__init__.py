"""Concordia keeps the state of a running model in a log, so that a new process can carry on from
the last step. docs/python.md is the manual."""

from concordia._errors import (
    BusyError,
    DamagedError,
    DeviceError,
    Error,
    ExpiredError,
    FullError,
    IdentityError,
    InvalidError,
    LockedError,
    NotFoundError,
    SystemCallError,
    UnsupportedError,
    VoidError,
    WaitTimeoutError,
)
from concordia._group import Group
from concordia._runtime import version as _version
from concordia._store import Point, Region, Store, Ticket
from concordia._view import View

__version__ = _version()

__all__ = [
    "BusyError",
    "DamagedError",
    "DeviceError",
    "Error",
    "ExpiredError",
    "FullError",
    "Group",
    "IdentityError",
    "InvalidError",
    "LockedError",
    "NotFoundError",
    "Point",
    "Region",
    "Store",
    "SystemCallError",
    "Ticket",
    "UnsupportedError",
    "View",
    "VoidError",
    "WaitTimeoutError",
]
