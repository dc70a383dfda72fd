"""Gather and scatter on softgpu, under the preload library."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from stored import counters

pytest.importorskip("cuda.bindings.driver")
LAYOUTS = pytest.importorskip("pools").LAYOUTS

BUILD = os.environ["TEST_BUILD"]
SAVED = ["0/2", "0/5", "0/7", "1/2", "2/0", "2/5"]


def live(*arguments, **variables):
    return subprocess.run(
        [sys.executable, Path(__file__).with_name("on_device.py"), *arguments],
        env=os.environ
        | variables
        | {
            "LD_PRELOAD": "libconcordia-preload.so",
            "LD_LIBRARY_PATH": f"{BUILD}:{BUILD}/interpose:{BUILD}/tools/softgpu",
            "CONCORDIA_AUTO": "0",
            "CONCORDIA_IDLE_MS": "60000",
            "CONCORDIA_WATCHDOG_MS": "60000",
        },
        stdout=subprocess.PIPE,
        timeout=200,
        check=False,
    )


@pytest.mark.parametrize("executor", ["resident", "inline"])
def test_blocks_outlive_their_reuse_and_a_kill(stores, executor):
    assert live("save", *LAYOUTS, CONCORDIA_EXECUTOR=executor).returncode == -signal.SIGKILL
    for store in stores.iterdir():
        saving = counters(store)
        assert saving[f"{executor}_commits"] == saving["commits"] == 3
        assert saving["bounced_bytes"] == 0
    # Only the preload library parks it, here when the next pool is allocated.
    parks = max(counters(store)["exits_parked"] for store in stores.iterdir())
    assert (parks > 0) == (executor == "resident")

    loaded = live("load", *LAYOUTS, CONCORDIA_EXECUTOR=executor)
    assert json.loads(loaded.stdout) == [SAVED] * len(LAYOUTS)
    for store in stores.iterdir():
        loading = counters(store)
        assert (loading["restores"], loading["commits"]) == (len(SAVED), 0)
        assert (loading["executor_launches"] > 0) == (executor == "resident")


def test_a_step_in_which_the_device_faults_is_not_saved():
    live("save", "LBNHC", CONCORDIA_FAULT="device-error@3")
    (names,) = json.loads(live("load", "LBNHC").stdout)
    assert SAVED[:3] == names[:3] and set(names) <= set(SAVED[:4])


def test_a_missing_compiler_shows_at_start_up():
    assert live("start", "LBNHC").stdout == b"\n"
    assert b"/no/libnvrtc.so" in live("start", "LBNHC", CONCORDIA_NVRTC="/no/libnvrtc.so").stdout
