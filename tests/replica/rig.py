"""Running ckptctl and the scribe on the stores and the replica of one test."""

import json
import os
import secrets
import subprocess
import time
from pathlib import Path

from seaweed import BUCKET, without_outside_settings

BUILD = Path(os.environ["TEST_BUILD"])
CKPTCTL, SCRIBE = BUILD / "tools/ckptctl/ckptctl", BUILD / "tests/replica/scribe"
FOREVER = 10**12
PATIENCE = 120
KIB, MIB = 1 << 10, 1 << 20


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return outcome


class Rig:
    def __init__(self, server, folder):
        self.server, self.folder, self.store = server, folder, folder / "store"
        self.prefix = secrets.token_hex(6)
        self.url = f"s3://{BUCKET}/{self.prefix}"
        self.environment = without_outside_settings(os.environ) | server.variables()
        self.shape, self.seed, self.size = "mixed", 1, "16M"
        self.processes = []

    def start(self, *command, **variables):
        environment = self.environment | {name: str(value) for name, value in variables.items()}
        process = subprocess.Popen(
            list(map(str, command)),
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.processes.append(process)
        return process

    def finish(self, process, code=0):
        process.out, process.err = process.communicate(timeout=PATIENCE)
        assert process.returncode == code, (process.args, process.out, process.err)
        assert self.server.key not in process.out + process.err
        assert self.server.secret not in process.out + process.err
        return process

    def stop(self, process, code=0):
        process.terminate()
        return self.finish(process, code)

    def close(self):
        for process in self.processes:
            if process.returncode is None:
                process.kill()
                process.communicate()

    def ckptctl(self, *arguments, code=0, **variables):
        return self.finish(self.start(CKPTCTL, *arguments, **variables), code)

    def scribe(self, last, store=None, pause_us=0):
        store = store or self.store
        return [SCRIBE, "write", store, self.shape, self.seed, self.size, last, pause_us]

    def write(self, last, store=None, **variables):
        return json.loads(self.finish(self.start(*self.scribe(last, store), **variables)).out)

    def write_group(self, lasts):
        """Runs a rank up to each of these steps, and returns the steps at which they began."""
        ranks = [
            self.start(*self.scribe(last), RANK=rank, WORLD_SIZE=len(lasts))
            for rank, last in enumerate(lasts)
        ]
        return {json.loads(self.finish(rank).out)["first_step"] for rank in ranks}

    def start_push(self, *options, store=None, **variables):
        return self.start(
            CKPTCTL, "push", "--json", *options, store or self.store, self.url, **variables
        )

    def push(self, *options, store=None, **variables):
        return json.loads(self.finish(self.start_push(*options, store=store, **variables)).out)

    def follow(self, *options, **variables):
        return self.start_push("--follow", "--interval", "0.02", *options, **variables)

    def status(self, store=None):
        return json.loads(self.ckptctl("status", "--json", store or self.store).out)

    def held_step(self, store=None):
        if not (store or self.store).exists():
            return 0
        return ((self.status(store)["replica"] or {}).get("held") or {}).get("step", 0)

    def check(self, store, **variables):
        """Compares it byte for byte with what the scribe wrote, and returns its newest step."""
        command = [SCRIBE, "check", store, self.shape, self.seed]
        return int(self.finish(self.start(*command, **variables)).out.split()[-1])

    def restored_step(self, below="", **variables):
        """Pulls straight from the server, and checks."""
        copy = self.folder / f"copy-{secrets.token_hex(4)}"
        self.ckptctl("pull", self.url + below, copy, **self.server.variables())
        step = self.check(copy, **variables)
        copy.unlink()
        return step

    def sizes(self):
        return self.server.sizes(self.prefix)

    def packs(self):
        return [key for key in self.sizes() if key.endswith(".pack")]
