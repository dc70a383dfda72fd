"""Programs under `ckptctl run --standby`: Run for the test, and fail() for the program."""

import os
import re
import signal
import subprocess
import time
from pathlib import Path

CKPTCTL = Path(os.environ["TEST_BUILD"], "tools/ckptctl/ckptctl")
READY, TAKES_OVER = "standby is ready", "standby takes over"
PATIENCE = 240


def await_text(log, is_there):
    deadline = time.monotonic() + PATIENCE
    while not (found := is_there(log.read_text())):
        assert time.monotonic() < deadline, log.read_text()
        time.sleep(0.01)
    return found


def fail(how=signal.SIGKILL):
    """In a Run, only once a standby is ready."""
    if log := os.environ.get("TEST_SUPERVISOR_LOG"):
        await_text(Path(log), lambda text: READY in text.rpartition(TAKES_OVER)[2])
    os.kill(os.getpid(), how)


class Run:
    def __init__(self, folder, store, *command, heartbeat=60, under=()):
        self.output, self.log = folder / "output", folder / "log"
        supervisor = [CKPTCTL, "run", "--standby", f"--heartbeat={heartbeat}", f"--store={store}"]
        with self.output.open("a") as output, self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*under, *supervisor, "--", *command],
                env=os.environ | {"TEST_SUPERVISOR_LOG": str(self.log)},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=log,
            )

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        self.process.terminate()
        self.process.wait(PATIENCE)
        if kind:
            print(self.log.read_text())

    def await_log(self, pattern):
        return await_text(self.log, re.compile(pattern).search)

    def await_standby(self):
        return int(self.await_log(rf"{READY}, as process (\d+)\n")[1])

    def finish(self, *, takeovers):
        assert self.process.wait(PATIENCE) == 0
        log = self.log.read_text()
        assert log.count(TAKES_OVER) == len(re.findall(r"restart \d+ of", log)) == takeovers
        return self.output.read_text()
