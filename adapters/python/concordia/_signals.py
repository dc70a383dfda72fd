"""Requests to stop, handled by the kernel alone. Unlike the module `signal`, this works on any
thread, and puts back handlers that C installed."""

import contextlib
import ctypes
import signal
from collections.abc import Iterator

_REQUESTS_TO_STOP = signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT

_Action = ctypes.c_size_t * 32  # room for a struct sigaction, which starts with its handler
_sigaction = ctypes.CDLL(None).sigaction


def _action(number: int) -> ctypes.Array[ctypes.c_size_t]:
    action = _Action()
    _sigaction(number, None, action)
    return action


@contextlib.contextmanager
def ending_the_process() -> Iterator[None]:
    """A signal that is ignored stays so, and a handler that is installed meanwhile is kept."""
    former = {number: _action(number) for number in _REQUESTS_TO_STOP}
    try:
        for number, action in former.items():
            if action[0] != signal.SIG_IGN:
                _sigaction(number, _Action(signal.SIG_DFL), None)
        yield
    finally:
        for number, action in former.items():
            if _action(number)[0] == signal.SIG_DFL:
                _sigaction(number, action, None)
