"""Groups, with each rank on a thread of its own."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from concordia import BusyError, Error, Group, InvalidError, Store


class Collective:
    def __init__(self, size):
        self.parts = [None] * size
        self.barrier = threading.Barrier(size, timeout=60)

    def gather_for(self, rank):
        thread = threading.current_thread()

        def gather(mine):
            assert threading.current_thread() is thread
            self.parts[rank] = mine
            self.barrier.wait()
            parts = list(self.parts)
            self.barrier.wait()
            return parts

        return gather


def open_rank(path, **group):
    return Store(path, identity="test", capacity=2 << 20, group=Group(**group))


@pytest.fixture(params=["folder", "gather"])
def run_ranks(request, path):
    def run(program):
        collective = Collective(2)

        def live(rank):
            if request.param == "gather":
                store = open_rank(
                    f"{path}{rank}", rank=rank, size=2, gather=collective.gather_for(rank)
                )
            else:
                store = open_rank(path, rank=rank, size=2)
            with store:
                return program(rank, store, collective.barrier)

        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(live, range(2)))

    return run


@pytest.mark.parametrize("steps", [(5, 3), (3, 5)])
def test_all_ranks_go_back_to_the_cut(run_ranks, steps):
    def work(rank, store, barrier):
        for step in range(1, steps[rank] + 1):
            store.write("last", f"{rank} {step}".encode())
            store.commit(step).wait()
        barrier.wait()
        deadline = time.monotonic() + 60  # a folder's news may be late
        while (cut := store.cut().step) < 3 and time.monotonic() < deadline:
            time.sleep(0.001)
        return cut

    def resume(_, store, __):
        return store.restore().step, store.read("last"), store.counter("rolled_back")

    assert run_ranks(work) == [3, 3]
    assert run_ranks(resume) == [(3, b"0 3", steps[0] - 3), (3, b"1 3", steps[1] - 3)]


def test_a_store_of_no_group_has_its_newest_epoch_as_the_cut(store):
    store.commit(7).wait()
    assert store.cut() == store.sealed


def test_the_launcher_names_the_rank(path, monkeypatch):
    monkeypatch.setenv("RANK", "2")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(InvalidError, match='RANK is "2"'):
        open_rank(path)


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"rank": 0}, "both rank and size"),
        ({"size": 2}, "both rank and size"),
        ({"rank": 0, "size": 0}, "size is 0"),
        ({"rank": 0, "size": 2**32}, "size is 4294967296"),
        ({"rank": 2, "size": 2}, "rank is 2, not from 0 to 1"),
        ({"rank": -1, "size": 2}, "rank is -1"),
        ({"timeout": 0}, "timeout is 0"),
        ({"timeout": float("nan")}, "timeout is nan"),
        ({"gather": list}, "needs its rank and size"),
        ({"rank": 0, "size": 1, "gather": list, "timeout": 1}, "takes no timeout"),
    ],
)
def test_a_bad_group_is_named(settings, message):
    with pytest.raises(InvalidError, match=message):
        Group(**settings)


def broken(_):
    raise ConnectionError("the peer has gone")


@pytest.mark.parametrize(
    "gather, kind, message",
    [
        (broken, ConnectionError, "the peer has gone"),
        (lambda mine: [], InvalidError, "0 parts for 1 ranks"),
        (lambda mine: [mine, mine], InvalidError, "2 parts for 1 ranks"),
        (lambda mine: [mine[:-1]], InvalidError, "bytes for rank 0, not"),
        (lambda mine: [mine * 9999], InvalidError, "bytes for rank 0, not"),
        (lambda mine: [bytes(len(mine))], InvalidError, "this rank's bytes as part 0"),
        (lambda mine: [len(mine)], TypeError, "bytes-like"),
        (lambda mine: None, TypeError, "not iterable"),
    ],
)
def test_a_failed_gather_is_the_cause_and_loses_nothing(path, gather, kind, message):
    gathers = [lambda mine: [mine]]

    def open_it():
        return open_rank(path, rank=0, size=1, gather=lambda mine: gathers[-1](mine))

    def check_fails(call):
        gathers.append(gather)
        with pytest.raises(Error) as failure:
            call()
        gathers.pop()
        assert isinstance(failure.value.__cause__, kind) and message in str(failure.value.__cause__)

    with open_it() as store:
        store.commit(1).wait()
        check_fails(store.cut)
        assert store.cut().step == 1
    check_fails(open_it)
    with open_it() as store:
        assert store.sealed.step == 1


@pytest.mark.parametrize("use", [Store.names, Store.close, Store.cut])
def test_a_gather_cannot_use_its_store(path, use):
    stores = []

    def gather(mine):
        for each in stores:
            use(each)
        return [mine]

    with open_rank(path, rank=0, size=1, gather=gather) as store:
        stores.append(store)
        with pytest.raises(Error) as failure:
            store.cut()
        assert isinstance(failure.value.__cause__, BusyError)
        store.commit(1).wait()


def test_an_interrupted_gather_lets_go_of_the_store(path):
    def interrupted(_):
        raise KeyboardInterrupt

    threads = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        open_rank(path, rank=0, size=1, gather=interrupted)
    for thread in set(threading.enumerate()) - threads:
        thread.join(60)
    open_rank(path, rank=0, size=1, gather=lambda mine: [mine]).close()


WAITER = """
import os, signal, sys, threading, time, concordia

def report():
    while not os.path.exists(sys.argv[1]):
        time.sleep(0.01)
    time.sleep(0.2)
    print("waiting", flush=True)

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
threading.Thread(target=report).start()
group = concordia.Group(rank=0, size=2, timeout=3000)
concordia.Store(sys.argv[1], identity="test", capacity=1 << 20, group=group)
"""


@pytest.mark.parametrize("request_to_stop, status", [(signal.SIGINT, -2), (signal.SIGTERM, 7)])
def test_a_waiting_rank_runs_threads_and_handlers(path, request_to_stop, status):
    with subprocess.Popen([sys.executable, "-c", WAITER, path], stdout=subprocess.PIPE) as rank:
        try:
            assert rank.stdout.readline() == b"waiting\n"
            rank.send_signal(request_to_stop)
            assert rank.wait(60) == status
        finally:
            rank.kill()


def test_an_interrupted_opening_ends_by_itself(path):
    def interrupt():
        while not path.exists():
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGUSR1)

    former = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    threads = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt) as kept_alive:
        threading.Thread(target=interrupt).start()
        open_rank(path, rank=0, size=2)
    signal.signal(signal.SIGUSR1, former)
    with open_rank(path, rank=1, size=2):
        for thread in set(threading.enumerate()) - threads:
            thread.join(60)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda rank: open_rank(path, rank=rank, size=2).close(), range(2)))
    del kept_alive


def test_a_rank_that_never_arrives_is_named(path, capfd):
    open_rank(path, rank=0, size=2, timeout=0.1).close()
    assert "rank 0 starts cold: rank 1 " in capfd.readouterr().err
