"""Which store may replace a replica, and which a pull may replace."""

import json
import shutil

import pytest
from rig import FOREVER, wait_for


def test_another_store_leaves_the_replica_alone(rig):
    rig.write(50)
    rig.push()
    keys = rig.sizes()
    rig.write(0, empty := rig.folder / "empty")
    rig.write(90, fresh := rig.folder / "fresh")
    rig.write(90, other := rig.folder / "other", IDENTITY="other")
    for store in [empty, fresh]:
        assert "epoch 50 of another store" in rig.finish(rig.start_push(store=store), 6).err
    assert "another identity" in rig.finish(rig.follow(store=other), 4).err
    assert "another store" in rig.status(fresh)["replica"]["error"]
    rig.push("--force", store=empty)
    assert rig.sizes() == keys and rig.restored_step() == 50

    rig.push("--force", store=other)
    assert rig.restored_step() == 90
    assert rig.sizes().keys() & keys.keys() == {f"{rig.prefix}/concordia.manifest"}


def test_a_follower_does_not_go_on_with_a_store_that_has_taken_its_path(rig):
    rig.write(50)
    follower = rig.follow()
    wait_for(lambda: rig.held_step() == 50)
    rig.store.unlink()
    rig.write(70)
    assert "another store" in rig.finish(follower, 6).err
    assert rig.restored_step() == 50


def test_an_old_copy_does_not_take_the_replica_back(rig):
    rig.write(20)
    rig.push()
    shutil.copy(rig.store, copied := rig.folder / "copied")
    rig.ckptctl("pull", rig.url, pulled := rig.folder / "pulled")
    rig.write(50)
    rig.push()
    assert rig.push(store=pulled)["sent_bytes"] == 0
    rig.write(25, pulled)
    for store in [copied, pulled]:
        assert "a later state" in rig.finish(rig.start_push(store=store), 6).err
    assert rig.restored_step() == 50


def test_a_repaired_store_takes_its_replica_back_with_it(rig):
    rig.shape = "hot"
    rig.write(2)
    follower = rig.follow()
    wait_for(lambda: rig.held_step() == 2)
    with rig.store.open("r+b") as store:
        store.seek(3 << 20)
        store.write(b"damage")
    rig.ckptctl("verify", "--repair", rig.store)
    assert json.loads(rig.stop(follower).out.splitlines()[-1])["held"]["history"] == 1
    assert rig.restored_step() == 1


def test_a_repaired_store_that_has_sealed_the_lost_epoch_anew_is_no_copy(rig):
    rig.shape = "hot"
    rig.write(2)
    rig.push()
    with rig.store.open("r+b") as store:
        store.seek(3 << 20)
        store.write(b"damage")
    rig.ckptctl("verify", "--repair", rig.store)
    assert rig.write(3)["first_step"] == 2
    assert rig.push()["held"]["history"] == 1
    assert rig.restored_step() == 3


def test_nor_is_one_whose_durable_mark_trailed_what_was_pushed(rig):
    anchors, journal = slice(4096, 12288), slice(65536, 131072)
    rig.write(3)
    sound_bytes = len(rig.store.read_bytes()[journal].rstrip(b"\0"))
    rig.write(5)
    trailing = rig.store.read_bytes()[anchors]
    rig.write(10)
    rig.push()
    with rig.store.open("r+b") as store:
        store.seek(anchors.start)
        store.write(trailing)
        store.seek(journal.start + sound_bytes + 16)
        store.write(b"damage")
    rig.ckptctl("verify", "--repair", rig.store)
    assert rig.write(14)["first_step"] == 4
    rig.push()
    assert rig.restored_step() == 14


def test_a_store_has_one_pusher(rig):
    rig.write(5)
    follower = rig.follow()
    wait_for(rig.held_step)
    assert "has another pusher" in rig.finish(rig.start_push(), 6).err
    rig.stop(follower)


@pytest.mark.parametrize("moment", ["list-type", ".pack", ".index", ".manifest"])
def test_a_pusher_that_has_been_replaced_harms_nothing(rig, relay, moment):
    rig.write(20)
    rig.push()
    rig.ckptctl("pull", rig.url, heir := rig.folder / "heir")
    rig.write(60)
    rig.write(90, heir)
    passed = []

    def take_over(request):
        passed.append(request.path)
        has_claimed = (
            sum(path.endswith(".manifest") for path in passed) > 2 or "manifest" not in moment
        )
        is_due = request.puts(moment) or "list-type" == moment and moment in request.path
        if is_due and has_claimed and "taken" not in passed:
            passed.append("taken")
            rig.push(store=heir, **rig.server.variables())

    relay.meddle = take_over
    assert "another pusher has taken over" in rig.finish(rig.start_push(), 6).err
    assert rig.restored_step() == 90
    assert "another store" in rig.finish(rig.start_push(), 6).err


def test_a_server_need_not_know_conditions(rig, relay):
    def refuse(request):
        if "If-Match" in request.headers or "If-None-Match" in request.headers:
            request.answer(501)

    relay.meddle = refuse
    rig.write(20)
    rig.push()
    assert rig.restored_step() == 20


def test_a_pull_replaces_only_an_idle_store_and_only_if_asked(rig):
    rig.write(20)
    rig.push()
    rig.write(30)
    assert "--force" in rig.ckptctl("pull", rig.url, rig.store, code=1).err
    rig.ckptctl("pull", "--force", rig.url + "/nothing", rig.store, code=3)
    assert rig.check(rig.store) == 30

    (notes := rig.folder / "notes").write_text("mine")
    notes.chmod(0o600)
    assert "not a Concordia store" in rig.ckptctl("pull", "--force", rig.url, notes, code=2).err
    assert notes.read_text() == "mine"

    writer = rig.start(*rig.scribe(FOREVER, pause_us=10000))
    wait_for(lambda: rig.status()["sealed"]["step"] > 30)
    rig.ckptctl("pull", "--force", rig.url, rig.store, code=6)
    rig.stop(writer)
    rig.ckptctl("pull", "--force", rig.url, rig.store)
    assert rig.check(rig.store) == 20


def test_what_cannot_be_replicated_is_refused_by_name(rig):
    rig.write(5, IDENTITY="automatic: the device allocations of an unmodified program")
    assert "is an automatic store" in rig.finish(rig.start_push(), 1).err
    assert "a folder of stores" in rig.finish(rig.follow(store=rig.folder), 1).err
    assert "there is no store" in rig.finish(rig.start_push(store=rig.folder / "no"), 3).err
    assert rig.sizes() == {}
