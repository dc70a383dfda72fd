"""What each release has written opens whole, and what a later one might write is refused."""

import pytest
from release import FOLDER, STORES, describe, digests, unpack


def assert_kept(then, now, place):
    """A later release may add fields, and nothing else."""
    if isinstance(then, dict):
        for name, value in then.items():
            assert name in now, f"{place}.{name} has gone"
            assert_kept(value, now[name], f"{place}.{name}")
    elif isinstance(then, list):
        for index, (before, after) in enumerate(zip(then, now, strict=True)):
            assert_kept(before, after, f"{place}[{index}]")
    else:
        assert now == then, place


@pytest.fixture(params=["0.1.0"])
def reports(request, rig):
    return unpack(FOLDER / f"{request.param}.tar.xz", rig.folder)


@pytest.fixture
def replica(rig, reports):
    folder = rig.folder / "replica"
    for path in folder.rglob("concordia*"):
        rig.server.put(f"{rig.prefix}/{path.relative_to(folder)}", path.read_bytes())
    return folder


@pytest.mark.parametrize("store", STORES)
def test_a_store_reads_as_it_did(rig, reports, store):
    assert_kept(reports[store], describe(rig, rig.folder / store), store)


def test_a_group_resumes_from_its_cut(rig, reports):
    rig.store = rig.folder / "group"
    assert rig.write_group([21, 21]) == {21}
    for rank in ["rank-0", "rank-1"]:
        assert_kept(reports["group/rank-0"]["newest"], digests(rig, rig.store / rank, 20), rank)


def test_a_replica_is_pulled(rig, reports, replica):
    copy = rig.folder / "copy"
    rig.ckptctl("pull", rig.url, copy)
    assert_kept(reports["pushed"]["newest"], digests(rig, copy, 24), "copy")


def test_a_groups_replica_is_pulled_with_its_earlier_epochs(rig, reports, replica):
    rig.ckptctl("pull", rig.url + "/group", rig.store)
    assert_kept(reports["group/rank-1"]["newest"], digests(rig, rig.store / "rank-1", 24), "rank")
    assert rig.write_group([21, 21]) == {21}


@pytest.mark.parametrize("store", ["pushed", "pulled"])
def test_a_store_goes_on_and_its_replica_follows(rig, replica, store):
    rig.store, copy = rig.folder / store, rig.folder / "copy"
    assert rig.write(25)["first_step"] == 25
    assert rig.push()["sent_bytes"] < rig.status()["live_bytes"] / 2
    rig.ckptctl("pull", rig.url, copy)
    assert digests(rig, copy, 25) == digests(rig, rig.store, 25)


def test_a_later_releases_replica_is_refused_and_left_alone(rig, replica):
    later = (FOLDER / "later.manifest").read_bytes()
    rig.server.put(f"{rig.prefix}/concordia.manifest", later)
    before = rig.sizes()
    pull = rig.ckptctl("pull", rig.url, rig.folder / "copy", code=1)
    push = rig.ckptctl("push", "--force", rig.folder / "pushed", rig.url, code=1)
    assert "needs a later Concordia (format 4294967295)" in pull.err
    assert push.err == pull.err
    assert (rig.sizes(), rig.server.get(f"{rig.prefix}/concordia.manifest")) == (before, later)
