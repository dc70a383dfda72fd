"""The ranks of a group, each with a replica of its own."""

import json
import shutil

from rig import wait_for


def epochs_of(rig, store):
    epochs = json.loads(rig.ckptctl("log", "--json", store).out)["epochs"]
    return [(each["epoch"], each["step"], each["history"], each["time"]) for each in epochs]


def test_ranks_that_were_pushed_at_different_moments_resume_together(rig):
    assert rig.write_group([40, 40]) == {1}
    assert rig.push("--ranks", "0")["url"] == rig.url + "/rank-0"
    assert rig.write_group([70, 70]) == {41}
    assert rig.push(RANK=1, WORLD_SIZE=2)["held"]["step"] == 70
    epochs = epochs_of(rig, rig.store / "rank-1")
    assert len({history for _, _, history, _ in epochs}) == 2
    shutil.rmtree(rig.store)

    rig.ckptctl("pull", rig.url, rig.store, RANK=1, WORLD_SIZE=2)
    assert [path.name for path in rig.store.iterdir()] == ["rank-1"]
    assert "rank-1 is there already" in rig.ckptctl("pull", rig.url, rig.store).err
    assert epochs_of(rig, rig.store / "rank-1") == epochs
    assert [rig.check(rig.store / name) for name in ["rank-0", "rank-1"]] == [40, 70]

    assert rig.write_group([55, 55]) == {41}
    rig.finish(rig.start_push())
    assert [rig.restored_step(below) for below in ["/rank-0", "/rank-1"]] == [55, 55]


def test_a_follower_goes_back_with_its_rank(rig):
    follower = rig.follow()
    rig.write_group([30, 60])
    wait_for(lambda: rig.held_step(rig.store / "rank-1") == 60)
    assert rig.write_group([45, 45]) == {31}
    rig.stop(follower)
    rig.ckptctl("pull", rig.url, copy := rig.folder / "copy")
    assert epochs_of(rig, copy / "rank-1") == epochs_of(rig, rig.store / "rank-1")
    assert rig.check(copy / "rank-1") == 45


def test_a_cold_start_keeps_what_the_replicas_held(rig):
    rig.write_group([40, 40])
    rig.finish(rig.start_push())
    assert rig.write_group([41, 45]) == {41}
    rig.finish(rig.start_push())
    assert rig.write_group([42, 42]) == {42}
    rig.finish(rig.start_push())
    assert not any("previous" in key for key in rig.sizes())

    (rig.store / "rank-0").unlink()
    assert rig.write_group([5, 5]) == {1}
    rig.push("--ranks", "1")
    assert [rig.restored_step(below) for below in ["/rank-1", "/previous/rank-1"]] == [5, 42]


def test_of_a_store_and_a_group_at_one_url_the_later_is_pulled(rig):
    single = rig.folder / "single"
    rig.write(10, store=single)
    rig.push(store=single)
    rig.write_group([20, 20])
    rig.finish(rig.start_push())
    rig.ckptctl("pull", rig.url, copy := rig.folder / "copy")
    assert rig.check(copy / "rank-1") == 20
    rig.write(30, store=single)
    rig.push(store=single)
    assert rig.restored_step() == 30


def test_an_idle_follower_finds_that_it_was_displaced(rig):
    rig.write(10)
    follower = rig.follow()
    wait_for(lambda: rig.held_step() == 10)
    rig.write(3, store=(other := rig.folder / "other"))
    rig.push("--force", store=other)
    rig.stop(follower, code=6)
    assert rig.held_step() == 0


def test_a_rank_keeps_a_bounded_trail_across_pushes(rig):
    rig.store = rig.folder / "rank-3"
    for last in range(150, 2101, 150):
        changed = rig.write(last)["changed_bytes"]
        pushed = rig.push()
        assert pushed["sent_bytes"] < 2 * changed + (256 << 10)
    assert 200 < last - pushed["oldest_epoch"] < 1000
    assert sum(rig.sizes().values()) < 8 << 20
    rig.ckptctl("pull", rig.url, copy := rig.folder / "copy")
    assert rig.status(copy)["oldest_epoch"] == pushed["oldest_epoch"]
    assert rig.check(copy) == last
