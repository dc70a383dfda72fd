import copy
import os
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import concordia
import pytest
from concordia import InvalidError, Point, Store, _errors, _runtime


def test_changes_appear_together_at_a_commit(store, path):
    store.write("a", b"hello", 2)
    store.append("a", b"!")
    store.write("b", b"0123")
    store.truncate("b", 2)
    store.write("c", b"")
    assert (store.names(), store.sealed) == ([], Point(0, 0, 0))
    store.commit(7).wait()
    assert store.sealed == Point(epoch=1, step=7, history=0)
    store.drop("c")
    store.commit(8)
    assert "a" in store and "c" not in store
    assert [store.read("a"), store.read("a", 3), store.read("a", 2, 2)] == [
        b"\0\0hello!",
        b"ello!",
        b"he",
    ]
    assert (store.read("b"), store.size("b"), store.counter("sealed")) == (b"01", 2, 2)
    with Store(path, read_only=True, epoch=1) as reader:
        assert reader.names() == ["a", "b", "c"]


def test_names_stay_text(store):
    names = ["%s%n", "a b\n", "é/字", os.fsdecode(b"\xff"), "z" * 255]
    for name in names:
        store.write(name, os.fsencode(name))
    store.commit(0)
    assert store.names() == sorted(names, key=os.fsencode)
    assert [store.read(name) for name in names] == list(map(os.fsencode, names))


def test_a_killed_program_resumes_from_its_last_seal(path, run_python):
    source = """
        import os, sys, concordia
        state = bytearray(4096)
        with concordia.Store(identity="count", capacity=1 << 20) as store:
            store.region("state", state)
            for step in range(store.restore().step + 1, 11):
                state[4000] += step
                if step == int(sys.argv[1]):
                    os.kill(os.getpid(), 9)
                store.commit(step).wait()
                print(state[4000], end=" ", flush=True)
    """
    killed, resumed = (run_python(source, step, CONCORDIA_STORE=path) for step in ("6", "0"))
    assert (killed.returncode, killed.stdout) == (-signal.SIGKILL, "1 3 6 10 15 ")
    assert (resumed.returncode, resumed.stdout) == (0, "21 28 36 45 55 ")


def test_each_refusal_has_its_own_error(store, path):
    with pytest.raises(concordia.LockedError):
        Store(path, identity="test")
    with pytest.raises(concordia.IdentityError):
        Store(path, identity="other", read_only=True)
    with pytest.raises(concordia.NotFoundError, match="missing"):
        store.read("missing")
    with pytest.raises(concordia.NotFoundError):
        Store(path.with_name("none"), read_only=True)
    secret = b"unlike any other bytes of the store"
    store.write("x", secret)
    store.commit(0)
    store.close()
    path.write_bytes(path.read_bytes().replace(secret, secret.upper()))
    with pytest.raises(concordia.DamagedError), Store(path, identity="test") as damaged:
        damaged.read("x")
    with Store(path, identity="other", fresh=True, capacity=1 << 20) as fresh:
        assert fresh.names() == []


def test_a_full_store_goes_on_once_that_is_acknowledged(store):
    store.write("kept", b"1")
    store.commit(1)
    with pytest.raises(concordia.FullError):
        store.write("large", bytes(16 << 20))
        store.commit(2)
    with pytest.raises(concordia.VoidError):
        store.write("small", b"2")
    assert store.acknowledge().step == 1
    store.write("small", b"2")
    store.commit(2).wait()
    assert store.names() == ["kept", "small"]


def test_closing_reports_a_lost_epoch_but_hides_no_other_error(path):
    for mishap, expected in (None, concordia.VoidError), (KeyError(), KeyError):
        with pytest.raises(expected), Store(path, identity="test", capacity=1 << 20) as store:
            with pytest.raises(concordia.FullError):
                store.write("large", bytes(2 << 20))
                store.commit(0)
            if mishap:
                raise mishap


def test_a_cache_object_is_fixed_until_it_is_taken_back(store):
    store.write("block", b"1")
    store.set_cache("block")
    store.commit(0)
    with pytest.raises(InvalidError, match="is a cache object"):
        store.append("block", b"2")
    store.set_cache("block", False)
    store.append("block", b"2")
    store.commit(0)
    assert store.read("block") == b"12"


def test_history_is_kept_until_it_is_erased(store, path):
    store.write("x", b"a user's first prompt")
    store.commit(1).wait()
    store.keep(1)
    store.drop("x")
    store.commit(2).wait()
    store.keep(None)
    assert b"first prompt" in path.read_bytes()
    store.compact(erase=True)
    assert b"first prompt" not in path.read_bytes()


MISTAKES = {
    "offset is -1": lambda store: store.write("x", b"a", -1),
    "offset is 18446744073709551615": lambda store: store.write("x", b"a", 2**64 - 1),
    "step is 18446744073709551617": lambda store: store.commit(2**64 + 1),
    "size is -1": lambda store: store.truncate("x", -1),
    "holds a NUL": lambda store: store.drop("x\0y"),
    "not valid Unicode": lambda store: store.drop("\ud800"),
    "name is empty": lambda store: store.drop(""),
    "read 1125899906842624 bytes .* which has 3": lambda store: store.read("x", 0, 2**50),
    "offset 4 .* which has 3": lambda store: store.read("x", 4),
    "tracker is 'hash', not declared, hashed": lambda store: store.region(
        "r", bytearray(1), "hash"
    ),
    "granule is 4294967552": lambda store: store.region("r", bytearray(1), granule=2**32 + 256),
    "timeout is nan": lambda store: store.commit(0).wait(float("nan")),
    "stream is -1": lambda store: store.commit(0, [-1]),
    "identity is missing": lambda store: Store("unused"),
    "path .* holds a NUL": lambda store: Store("a\0b", identity="test"),
    "both fresh and read-only": lambda store: Store("unused", fresh=True, read_only=True),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named_and_changes_nothing(store, message):
    store.write("x", b"abc")
    store.commit(0)
    with pytest.raises(InvalidError, match=message):
        MISTAKES[message](store)
    store.commit(0).wait()
    assert (store.names(), store.read("x")) == (["x"], b"abc")


def test_nothing_is_usable_after_closing(store):
    region = store.region("r", bytearray(8), "declared")
    store.restore()
    ticket = store.commit(0)
    store.close()
    for use in store.names, ticket.wait, store.compact, lambda: region.mark(0):
        with pytest.raises(InvalidError, match="is closed"):
            use()
    region.close()
    store.close()


def test_handles_cannot_be_copied(store):
    with pytest.raises(TypeError, match="cannot be copied"):
        copy.copy(store)


def test_an_abandoned_store_seals_its_commits_and_lets_go(path):
    store = Store(path, identity="test", capacity=1 << 20)
    store.region("r", bytearray(b"kept"))
    store.restore()
    store.commit(1)
    del store
    with Store(path, identity="test") as store:
        assert store.read("r") == b"kept"


def test_closing_under_other_threads_only_refuses_them(path, tmp_path):
    def work(store, name, started):
        with pytest.raises(InvalidError):
            while True:
                store.append(name, b"x")
                store.commit(0).wait()
                started.set()

    for place in [path, tmp_path / "on disk"] * 5:
        store, started = Store(place, identity="test", capacity=8 << 20), threading.Event()
        with ThreadPoolExecutor() as pool:
            workers = [pool.submit(work, store, name, started) for name in "abc"]
            assert started.wait(30)
            store.close()
        for worker in workers:
            worker.result()


def test_closing_waits_for_a_call_that_holds_no_lock(store):
    closer = threading.Thread(target=store.close)
    with store._handle.unlocked():
        closer.start()
        closer.join(0.2)
        assert closer.is_alive()
    closer.join()


def test_a_forked_child_is_refused_and_harms_nothing(path, run_python):
    source = """
        import os, sys, threading, concordia
        with concordia.Store(sys.argv[1], identity="test", capacity=1 << 20) as store:
            region = store.region("r", bytearray(b"mine"))
            store.restore()
            ticket = store.commit(1)
            # The child inherits the lock, but not the thread that holds it.
            original, store._handle._lock = store._handle._lock, threading.RLock()
            holder = threading.Thread(target=store._handle._lock.acquire)
            holder.start(), holder.join()
            if os.fork() == 0:
                for use in store.names, ticket.wait, lambda: ticket.wait(1):
                    try:
                        use()
                    except concordia.InvalidError as error:
                        print(error)
                region.close()
                sys.exit(0)
            assert os.wait()[1] == 0
            store._handle._lock = original
            store.commit(2).wait()
            print(store.read("r"))
    """
    result = run_python(source, path)
    refusal = "the store was opened before a fork, and is the parent's\n"
    assert (result.returncode, result.stdout) == (0, 3 * refusal + "b'mine'\n"), result.stderr


def test_the_bindings_follow_the_header():
    header = Path("include/concordia.h").read_text()
    values = {name: int(value) for name, value in re.findall(r"CONCORDIA_(\w+) = (\d+)", header)}
    statuses = re.findall(r"CONCORDIA_(\w+) =", header[: header.index("#define CONCORDIA_FOREVER")])
    assert sorted(_errors.BY_STATUS) == [values[name] for name in statuses[1:]]
    for name in statuses[1:]:
        error = _errors.BY_STATUS[values[name]].__name__
        assert name.replace("_", "") in error.upper() and error in concordia.__all__
    trackers = {name[6:].lower(): value for name, value in values.items() if name[:6] == "TRACK_"}
    assert trackers == _runtime.TRACKERS
    for name in "OPEN_READ_ONLY", "OPEN_FRESH", "MEMORY_HOST", "MEMORY_DEVICE", "COMPACT_ERASE":
        assert getattr(_runtime, name) == values[name]
