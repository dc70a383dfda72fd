"""A long call into the runtime, on a thread of its own, so that the caller still takes signals.

Callbacks need that too: Python raises KeyboardInterrupt on entering a function, before any `try`,
and ctypes would swallow it and hand C an arbitrary result. It is never raised on another thread.
"""

import queue
import threading
import traceback
from collections.abc import Callable

_Question = Callable[[], bytes]


class _Aside(threading.Thread):
    def __init__(self, call: Callable[[], None], undo: Callable[[], None] | None) -> None:
        super().__init__(name="concordia", daemon=True)
        self.questions: queue.SimpleQueue[_Question | None] = queue.SimpleQueue()
        self.answers: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self.error: Exception | None = None
        self.is_abandoned = False
        self._call = call
        self._undo = undo

    def run(self) -> None:
        try:
            if not self.is_abandoned:
                self._call()
        except Exception as error:  # noqa: BLE001 - the caller raises it
            self.error = error
        self.questions.put(None)
        if self.is_abandoned and self._undo:
            self._undo()


def run(
    call: Callable[[], None],
    *,
    undo: Callable[[], None] | None = None,
    failure_is_fatal: bool = False,
) -> None:
    """An interruption fails the call's callbacks, and waits for its end. Given `undo` it does not
    wait: the call goes on alone, and `undo` follows it."""
    aside, cause = _Aside(call, undo), None
    try:
        aside.start()
        while question := aside.questions.get():
            try:
                answer = question()
            except Exception as error:  # noqa: BLE001 - the call fails for it
                answer, cause = None, cause or error
                if failure_is_fatal:  # the runtime ends the process before we could raise it
                    traceback.print_exc()
            aside.answers.put(answer)
    except BaseException:
        aside.is_abandoned = True
        aside.answers.put(None)
        if undo is None and aside.is_alive():
            aside.join()
        raise
    if aside.error:
        raise aside.error from cause


def ask(question: _Question) -> bytes | None:
    """From a callback, runs a function on the caller's thread, whose current device it may need.
    None if that raised, which is then the cause of the call's error."""
    aside = threading.current_thread()
    if not isinstance(aside, _Aside) or aside.is_abandoned:
        return None
    aside.questions.put(question)
    return aside.answers.get()
