"""Messages to the operator, from the scheduler alone, so that each appears once."""

import os
import sys

_YES = "1", "true", "yes", "on"  # as the runtime reads it


class StrictError(RuntimeError):
    """Ends the server."""


class Notices:
    def __init__(self) -> None:
        self._said: set[str] = set()

    def say(self, kind: str, text: str) -> None:
        if kind not in self._said:
            self._said.add(kind)
            print(f"concordia: {text}", file=sys.stderr, flush=True)

    def say_stopped(self, reason: str) -> None:
        self.say_unprotected("stop", f"vLLM runs unprotected: {reason}")

    def say_unprotected(self, kind: str, text: str) -> None:
        if os.environ.get("CONCORDIA_STRICT", "").lower() in _YES:
            raise StrictError(f"{text}, and CONCORDIA_STRICT is set")
        self.say(kind, text)
