"""The `ckptctl` that pip puts on the path, which becomes the native one inside the package."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from concordia._library import BUNDLE


def main() -> NoReturn:
    # The supervised program would inherit what Python changed as it started: these, and LC_CTYPE.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    program = BUNDLE / "bin" / "ckptctl"
    try:
        pairs = (
            each.partition(b"=") for each in Path("/proc/self/environ").read_bytes().split(b"\0")
        )
        os.execve(
            program, ["ckptctl", *sys.argv[1:]], {key: value for key, _, value in pairs if key}
        )
    except OSError as error:
        sys.exit(f"ckptctl: cannot run {program}: {error}")
