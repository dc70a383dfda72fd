"""`ckptctl run --replica`."""

import json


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
