"""`ckptctl run --replica`."""

import json
import shutil
import signal
import threading

from rig import CKPTCTL


def run(rig, *command):
    options = ["--store", rig.store, "--replica", rig.url, "--restarts", 0]
    return rig.ckptctl("run", *options, "--", *command)


def test_a_lost_store_comes_back(rig):
    run(rig, *rig.scribe(40))
    rig.store.unlink()
    assert json.loads(run(rig, *rig.scribe(60)).out)["first_step"] == 41
    assert rig.restored_step() == 60


def test_a_cold_start_spares_a_replica_that_could_not_be_reached(rig, relay):
    run(rig, *rig.scribe(40))
    rig.store.unlink()
    relay.meddle = lambda request: rig.store.exists() or request.answer(403)
    cold = run(rig, *rig.scribe(90))
    assert json.loads(cold.out)["first_step"] == 1
    assert "without the replica's state" in cold.err and "of another store" in cold.err
    assert rig.restored_step() == 40


def test_a_store_that_was_set_aside_does_not_come_back(rig):
    run(rig, *rig.scribe(40))
    rig.store.rename(f"{rig.store}.failed")
    assert json.loads(run(rig, *rig.scribe(7)).out)["first_step"] == 1
    assert rig.restored_step() == 7
    assert rig.restored_step("/previous") == 40

    rig.store.rename(f"{rig.store}.failed")
    assert "is not pulled" in run(rig, *rig.scribe(9)).err
    assert (rig.restored_step(), rig.restored_step("/previous")) == (9, 40)


def test_a_copy_of_it_that_has_gone_on_does_come_back(rig):
    run(rig, *rig.scribe(40))
    shutil.copy(rig.store, f"{rig.store}.failed")
    run(rig, *rig.scribe(50))
    rig.store.unlink()
    assert json.loads(run(rig, *rig.scribe(60)).out)["first_step"] == 51


def test_a_store_with_no_epoch_counts_as_missing(rig):
    run(rig, *rig.scribe(40))
    rig.store.unlink()
    rig.write(0)
    assert json.loads(run(rig, *rig.scribe(60)).out)["first_step"] == 41


def test_a_request_to_stop_ends_a_pull_and_starts_nothing(rig, relay):
    asked, answered = threading.Event(), threading.Event()

    def stall(request):
        asked.set()
        answered.wait()

    relay.meddle = stall
    ran = rig.folder / "ran"
    process = rig.start(CKPTCTL, "run", "--store", rig.store, "--replica", rig.url, "touch", ran)
    asked.wait()
    process.send_signal(signal.SIGTERM)
    try:
        assert "interrupted" in rig.finish(process, code=128 + signal.SIGTERM).err
    finally:
        answered.set()
    assert not ran.exists()
