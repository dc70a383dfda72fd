"""What a push sends and a pull brings back, while nothing fails."""

import json

import pytest
from rig import FOREVER, KIB, MIB, wait_for


@pytest.mark.parametrize("medium", ["memory", "disk"])
def test_a_pull_is_the_store_again(rig, tmp_path, medium):
    store, copy = ((rig.folder if medium == "memory" else tmp_path) / name for name in "ab")
    rig.write(150, store, IDENTITY="weights é")
    assert rig.push(store=store)["held"] == {"epoch": 150, "step": 150, "history": 0}
    assert json.loads(rig.ckptctl("pull", "--json", rig.url, copy).out)["held"]["epoch"] == 150
    assert rig.check(copy) == 150
    assert copy.stat().st_mode & 0o777 == 0o600
    assert sorted(path.name for path in copy.parent.iterdir()) == ["a", "b"]
    for field in ["identity", "capacity_bytes", "live_bytes", "cache_bytes", "objects"]:
        assert rig.status(copy)[field] == rig.status(store)[field]
    rig.ckptctl("verify", copy)

    assert rig.write(160, copy, IDENTITY="weights é")["first_step"] == 151
    assert rig.push(store=copy)["sent_bytes"] < rig.status(copy)["live_bytes"] / 2
    assert rig.restored_step() == 160


@pytest.mark.parametrize("compacts", [False, True])
def test_each_push_restores_its_epoch(rig, compacts):
    rig.seed = 2 + compacts
    for last in [1, 2, 30, 31, 200, 260, 900]:
        rig.write(last)
        if compacts:  # so that the journal no longer tells what has changed
            rig.ckptctl("compact", rig.store)
        rig.push()
        assert rig.restored_step() == last


def test_only_changes_are_sent_even_after_the_cleaner_has_moved_everything(rig):
    rig.shape, rig.size = "sparse", "32M"
    rig.write(1)
    assert rig.push()["sent_bytes"] < 8 * MIB * 1.02
    assert rig.push()["sent_bytes"] < 2 * KIB
    rig.write(21)
    assert rig.push()["sent_bytes"] < 20 * 256 + 6 * KIB
    rig.write(41)
    moved = json.loads(rig.ckptctl("compact", "--json", "--erase", rig.store).out)["moved_bytes"]
    assert moved >= 8 * MIB
    assert rig.push()["sent_bytes"] < 41 * 4 * KIB + 8 * KIB
    assert rig.restored_step() == 41


def test_what_is_no_longer_needed_goes_and_others_keys_stay(rig):
    names = ["notes", "concordia-0123456789abcdef.pack.old", "concordia-0123456789ABCDEF.pack"]
    names += [
        "concordia-x/concordia-0123456789abcdef.pack",
        "rank-0/concordia-0123456789abcdef.pack",
    ]
    others = {f"{rig.prefix}/{name}" for name in names}
    for key in others:
        rig.server.put(key, b"mine")
    for last in range(100, 1300, 100):
        rig.write(last)
        rig.push()
    keys = rig.sizes()
    assert others <= keys.keys()
    assert sum(keys.values()) < 2 * rig.status()["live_bytes"] + 2 * MIB
    assert rig.restored_step() == 1200


def test_many_small_pushes_leave_few_keys(rig):
    rig.shape, rig.size = "sparse", "32M"
    rig.write(1)
    follower = rig.start_push("--follow", "--interval", "0.001")
    writer = rig.start(*rig.scribe(FOREVER, pause_us=2000))
    for _ in range(150):
        assert follower.stdout.readline()
    last = json.loads(rig.stop(writer).out)["step"]
    rig.stop(follower)
    assert len(rig.sizes()) < 100
    assert rig.restored_step() == last


def test_a_listing_may_have_many_pages(rig, relay):
    orphans = [f"{rig.prefix}/concordia-{number:016x}.pack" for number in range(1, 4)]
    for key in orphans:
        rig.server.put(key, b"orphan")

    def paginate(request):
        if "list-type" not in request.path:
            return
        page = request.path.count("continuation-token=a%2Bb%26%3D&")
        entries = orphans[2:] if page else orphans[:2]
        more = "<IsTruncated>true</IsTruncated><NextContinuationToken>a+b&amp;="
        text = "" if page else more + "</NextContinuationToken>"
        text += "".join(f"<Contents><Key>{key}</Key><Size>6</Size></Contents>" for key in entries)
        request.answer(200, f"<ListBucketResult>{text}</ListBucketResult>".encode())

    relay.meddle = paginate
    rig.write(5)
    rig.push()
    assert not rig.sizes().keys() & set(orphans)


def test_a_prefix_may_be_any_text(rig):
    rig.prefix += "/a b+é&<x>%41"
    rig.url += "/a b+é&<x>%41/"
    rig.server.put(orphan := f"{rig.prefix}/concordia-0123456789abcdef.index", b"orphan")
    rig.write(20)
    rig.push()
    assert f"{rig.prefix}/concordia.manifest" in rig.sizes() and orphan not in rig.sizes()
    assert rig.restored_step() == 20


@pytest.mark.parametrize(
    "shape, size, name, pause_us",
    [
        ("mixed", "4M", "store", 0),
        ("mixed", "4M", "rank-0", 100),
        ("growing", "40M", "store", 100),
        ("hot", "32M", "store", 1000),
    ],
)
def test_a_follower_gets_on_beside_a_writer_that_laps_its_store(rig, shape, size, name, pause_us):
    rig.shape, rig.size, rig.store = shape, size, rig.folder / name
    writer = rig.start(*rig.scribe(FOREVER, pause_us=pause_us))
    follower = rig.follow()
    steps = [0]
    while len(steps) < 4 or rig.status()["oldest_epoch"] <= steps[1]:
        wait_for(lambda: rig.held_step() > steps[-1])
        copy = rig.folder / f"copy-{len(steps)}"
        steps.append(json.loads(rig.ckptctl("pull", "--json", rig.url, copy).out)["held"]["step"])
    written = json.loads(rig.stop(writer).out)
    rig.stop(follower)
    assert written["holds_expired"] == 0
    for number, step in list(enumerate(steps))[1:4]:
        assert rig.check(rig.folder / f"copy-{number}", MAY_EVICT=1) == step
    assert rig.restored_step(MAY_EVICT=1) == written["step"]


def test_a_stalled_push_costs_the_writer_no_commit(rig, relay):
    rig.shape, rig.size = "hot", "16M"
    rig.write(1)
    written = []

    def write_meanwhile(request):
        if request.puts(".pack") and not written:
            written.append(rig.write(100))

    relay.meddle = write_meanwhile
    rig.push()
    assert (written[0]["refused_full"], written[0]["holds_expired"]) == (0, 0)
    assert rig.restored_step() == 1


def test_a_store_that_is_nearly_full_can_be_pulled(rig):
    rig.shape, rig.size, rig.store = "growing", "9M", rig.folder / "rank-0"
    rig.write(512)
    rig.push()
    assert rig.restored_step() == 512
