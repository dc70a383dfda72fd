"""Finding the native runtime. A process must hold one copy, shared with the preload library."""

import ctypes
import os
from collections.abc import Iterator
from pathlib import Path

SONAME = "libconcordia.so.0"
PRELOAD_SONAME = "libconcordia-preload.so"

PACKAGE = Path(__file__).resolve().parent
BUNDLE = PACKAGE / "_native"  # a wheel's prefix, with bin/ and lib/


class _LinkMap(ctypes.Structure):
    _fields_ = (("l_addr", ctypes.c_void_p), ("l_name", ctypes.c_char_p))


def _already_loaded(soname: str) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(soname, mode=os.RTLD_NOLOAD)
    except OSError:
        return None


def _places() -> Iterator[Path]:
    # The preload library attaches only to a runtime of its own build.
    if preload := _already_loaded(PRELOAD_SONAME):
        folder = Path(os.fsdecode(_LinkMap.from_address(preload._handle).l_name)).resolve().parent
        yield folder / SONAME
        yield folder.parent / SONAME  # in a build tree
    yield BUNDLE / "lib" / SONAME


def load() -> ctypes.CDLL:
    if library := _already_loaded(SONAME):
        return library
    try:
        for path in _places():
            if path.exists():
                return ctypes.CDLL(str(path))
        try:
            return ctypes.CDLL(SONAME)
        except OSError:
            if PACKAGE.parts[-3:-1] != ("adapters", "python"):
                raise
            return ctypes.CDLL(str(PACKAGE.parents[2] / "build" / SONAME))
    except OSError as error:
        raise ImportError(
            f"cannot load Concordia's runtime: {error}. Install the concordia-runtime package, "
            "or in a checkout run `make`"
        ) from None
