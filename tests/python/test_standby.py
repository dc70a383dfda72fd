"""Programs of the package under `ckptctl run --standby`."""

import os
import signal
import subprocess
import sys
import textwrap

import pytest
import takeovers
from takeovers import Run

PRELUDE = """
import os, signal, sys, threading, time, concordia, takeovers

def say(*words):
    os.write(1, (" ".join(map(str, words)) + "\\n").encode())

def open_store(**options):
    return concordia.Store(identity="test", capacity=8 << 20, **options)
"""

REGIONS = """
import numpy
cache, sums = numpy.zeros((2, 31, 64), numpy.int64), numpy.zeros(4096, numpy.int64)
with open_store() as store:
    region = store.region("kv", concordia.View(cache, axis=1), "declared")
    store.region("sums", sums)
    resumed = store.restore().step
    assert store.counter("took_over") == (resumed > 0) == (store.counter("followed_bytes") > 0)
    for step in range(resumed + 1, 31):
        cache[:, step] = cache[:, :step].sum() % 1009 + step
        sums[step * 100] = sums.sum() + cache.sum()
        if step in PLAN and step > resumed + 1:
            takeovers.fail(PLAN[step])
        region.mark(step)
        store.commit(step).wait()
        say(step, sums.sum())
"""

OBJECTS = """
with open_store(group=GROUP) as store:
    text = store.read("text") if "text" in store else b""
    resumed = len(text)
    assert store.counter("took_over") == (resumed > 0)
    for step in range(resumed + 1, 31):
        text += bytes([(sum(text) + step) % 251])
        store.append("text", text[-1:])
        store.write(f"step {step}", b"x")
        if step > 1:
            store.drop(f"step {step - 1}")
        if step in PLAN and step > resumed + 1:
            takeovers.fail(PLAN[step])
        store.commit(step).wait()
        say(store.read("text").hex(), store.names())
"""
GATHERING = "concordia.Group(rank=0, size=1, gather=lambda mine: [mine])"


@pytest.fixture
def start(tmp_path, path):
    def start(source, **options):
        source = PRELUDE + textwrap.dedent(source)
        return Run(tmp_path, path, sys.executable, "-c", source, **options)

    return start


@pytest.mark.parametrize(
    "source",
    [REGIONS, OBJECTS.replace("GROUP", "None"), OBJECTS.replace("GROUP", GATHERING)],
    ids=["regions", "objects", "gather"],
)
def test_takeovers_leave_the_output_as_it_was(start, run_python, path, source):
    expected = run_python(f"{PRELUDE}PLAN = {{}}{source}", CONCORDIA_STORE=f"{path}-undisturbed")
    assert len(expected.stdout.splitlines()) == 30, expected.stderr
    with start(f"PLAN = {{10: signal.SIGKILL, 20: signal.SIGKILL}}{source}") as run:
        assert run.finish(takeovers=2) == expected.stdout


@pytest.mark.parametrize("group", ["None", GATHERING], ids=["alone", "gather"])
def test_device_memory_follows_the_writer(start, group):
    pytest.importorskip("gpu")
    source = f"""
        sys.path.append({os.path.dirname(__file__)!r})
        import gpu, numpy
        gpu.cu.cuInit(0)
        gpu.cu.cuCtxSetCurrent(gpu.ok(gpu.cu.cuDevicePrimaryCtxRetain(0)))
        memory = gpu.Memory(numpy.zeros(4096, "u1"))
        with open_store(group={group}) as store:
            store.region("r", gpu.CudaArray(memory))
            if not store.restore().epoch:
                memory.fill(7, 0)
                store.commit(1).wait()
                store.cut()
                takeovers.fail()
            say(set(memory.download().tolist()), store.counter("followed_bytes"))
    """
    with start(source) as run:
        assert run.finish(takeovers=1) == "{7} 4096\n"


def test_a_gather_that_fails_in_the_takeover_is_shown(start):
    source = """
        def gather(mine):
            if store:
                raise ConnectionError("the peer has gone")
            return [mine]

        store = None
        with open_store(group=concordia.Group(rank=0, size=1, gather=gather)) as store:
            if not store.restore().epoch:
                store.commit(1).wait()
                takeovers.fail()
            say(store.sealed.step, store.counter("took_over"))
    """
    with start(source) as run:
        assert run.process.wait(takeovers.PATIENCE) == 0
    assert "ConnectionError: the peer has gone" in run.log.read_text()
    assert run.output.read_text() == "1 0\n"


def test_a_stopped_writer_is_replaced(start, path):
    with start(f"PLAN = {{10: signal.SIGSTOP}}{REGIONS}", heartbeat=2) as run:
        steps = [int(line.split()[0]) for line in run.finish(takeovers=1).splitlines()]
    assert steps == list(range(1, 31))
    subprocess.run([takeovers.CKPTCTL, "verify", path], check=True, capture_output=True)


def test_a_writer_that_holds_the_interpreter_lock_keeps_its_heartbeat(start, tmp_path):
    source = """
        import ctypes, pathlib
        with open_store() as store:
            store.commit(1).wait()
            log = pathlib.Path(os.environ["TEST_SUPERVISOR_LOG"])
            takeovers.await_text(log, lambda text: takeovers.READY in text)
            ctypes.PyDLL(None).usleep(2_500_000)
    """
    with start(source, heartbeat=2) as run:
        run.finish(takeovers=0)


@pytest.mark.parametrize("look", ["store.restore()", "store.names()", "store.close()"])
@pytest.mark.parametrize("request_to_stop", [signal.SIGINT, signal.SIGTERM])
def test_a_standby_runs_threads_but_no_handler(start, look, request_to_stop):
    source = f"""
        def tick():
            while True:
                time.sleep(0.01)
                print("tick", file=sys.stderr, flush=True)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        store = open_store()
        if not store.counter("took_over"):
            store.commit(1).wait()
            signal.pause()
        threading.Thread(target=tick, daemon=True).start()
        try:
            {look}
        finally:
            say("saved over the writer's files")
    """
    with start(source) as run:
        standby = run.await_standby()
        run.await_log(rf"(?s){takeovers.READY}.*tick.*tick")
        os.kill(standby, request_to_stop)
        run.await_log(f"the standby died of signal {request_to_stop:d}")
    assert run.output.read_text() == ""


def test_handlers_come_back_with_the_takeover(start):
    source = """
        signal.signal(signal.SIGTERM, lambda *_: say("handled"))
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        with open_store() as store:
            if not store.restore().epoch:
                store.commit(1).wait()
                takeovers.fail()
            signal.raise_signal(signal.SIGHUP)
            signal.raise_signal(signal.SIGTERM)
    """
    with start(source) as run:
        assert run.finish(takeovers=1) == "handled\n"


def test_a_standby_that_waits_in_the_opening_can_be_interrupted(start):
    source = """
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with open_store(fresh=True) as store:
            store.commit(1).wait()
            signal.pause()
    """
    with start(source) as run:
        os.kill(run.await_standby(), signal.SIGINT)
        run.await_log("the standby died of signal 2")


@pytest.mark.parametrize("block", ["with store:", "if True:"])
def test_a_standby_that_raises_does_not_seem_ready(start, block):
    source = f"""
        store = open_store()
        {block}
            if store.counter("took_over"):
                raise MemoryError
            store.commit(1).wait()
            signal.pause()
    """
    with start(source) as run:
        run.await_log("the standby exited with status 1")
    assert takeovers.READY not in run.log.read_text()
