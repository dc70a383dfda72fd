"""concordia.h, as ctypes sees it. A status other than success raises its Error."""

import ctypes
import operator
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_int, c_int32, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any, SupportsIndex

from concordia import _library
from concordia._errors import BY_STATUS, Error, InvalidError

OPEN_READ_ONLY, OPEN_FRESH = 1, 2
MEMORY_HOST, MEMORY_DEVICE = 1, 2
TRACKERS = {"declared": 1, "hashed": 2, "shadow": 3, "immutable": 4, "traced": 5}
COMPACT_ERASE = 1
APPEND = 2**64 - 1
FOREVER = -1
VIEW_DIMS = 3


Gather = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p, c_size_t)


class Group(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("rank", c_uint32),
        ("size", c_uint32),
        ("timeout_ms", c_uint64),
        ("gather", Gather),
        ("context", c_void_p),
    )


class Options(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("path", c_char_p),
        ("identity", c_char_p),
        ("capacity", c_uint64),
        ("flags", c_uint64),
        ("epoch", c_uint64),
        ("keep", c_uint64),
        ("group", POINTER(Group)),
    )


class Point(ctypes.Structure):
    _fields_ = (("epoch", c_uint64), ("step", c_uint64), ("history", c_uint64))


class View(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("memory", c_uint32),
        ("base_count", c_uint32),
        ("bases", POINTER(c_uint64)),
        ("row_bytes", c_uint64),
        ("entry_count", c_uint64),
        ("entry_stride", c_uint64),
        ("dims", c_uint64 * 2 * VIEW_DIMS),
        ("block_entries", c_uint64),
        ("block_stride", c_uint64),
        ("blocks", POINTER(c_int32)),
    )


Visitor = ctypes.CFUNCTYPE(c_int, ctypes.py_object, c_char_p)  # it ignores the size

_native = _library.load()
_native.concordia_version.restype = c_char_p
_native.concordia_error.restype = c_char_p


def version() -> str:
    return str(_native.concordia_version().decode())


def _check(status: Any, *_: Any) -> Any:
    if status:
        message = _native.concordia_error().decode(errors="backslashreplace")
        raise BY_STATUS.get(status, Error)(message)


def _bind(name: str, *parameters: Any) -> Callable[..., None]:
    function = _native[f"concordia_{name}"]
    function.argtypes = parameters
    function.errcheck = _check
    return function


_store = _region = _stream = c_void_p
_name = c_char_p

open_store = _bind("open", POINTER(Options), POINTER(_store))
close = _bind("close", _store)
sealed = _bind("sealed", _store, POINTER(Point))
cut = _bind("cut", _store, POINTER(Point))
counter = _bind("counter", _store, _name, POINTER(c_uint64))
region_open = _bind("region_open", _store, _name, POINTER(View), c_int, c_uint32, POINTER(_region))
region_close = _bind("region_close", _region)
restore = _bind("restore", _store, _stream, POINTER(Point))
mark = _bind("mark", _region, c_uint64, c_uint64)
mark_device = _bind("mark_device", _region, c_uint64, c_uint64, c_uint32)
write = _bind("write", _store, _name, c_uint64, c_char_p, c_size_t)
write_view = _bind("write_view", _store, _name, c_uint64, POINTER(View))
truncate = _bind("truncate", _store, _name, c_uint64)
drop = _bind("drop", _store, _name)
set_cache = _bind("set_cache", _store, _name, c_int)
read = _bind("read", _store, _name, c_uint64, c_void_p, c_size_t)
read_view = _bind("read_view", _store, _name, c_uint64, POINTER(View), _stream)
size = _bind("size", _store, _name, POINTER(c_uint64))
list_objects = _bind("list", _store, Visitor, ctypes.py_object)
commit = _bind("commit", _store, c_uint64, POINTER(_stream), c_size_t, POINTER(c_uint64))
wait = _bind("wait", _store, c_uint64, c_int)
acknowledge = _bind("acknowledge", _store, POINTER(Point))
keep = _bind("keep", _store, c_uint64)
compact = _bind("compact", _store, c_uint64)


def unsigned(value: SupportsIndex, what: str, limit: int = 2**64) -> int:
    """ctypes would wrap a number that does not fit."""
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"the {what} must be an integer, not {type(value).__name__}") from None
    if not 0 <= number < limit:
        raise InvalidError(f"the {what} is {number}, not from 0 to {limit - 1}")
    return number


def text(value: str, what: str) -> bytes:
    """C would end the text at a NUL."""
    if not isinstance(value, str):
        raise TypeError(f"the {what} must be a str, not {type(value).__name__}")
    if "\0" in value:
        raise InvalidError(f"the {what} {value!r} holds a NUL")
    try:
        return value.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        raise InvalidError(f"the {what} {value!r} is not valid Unicode") from None
