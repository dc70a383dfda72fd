"""Whatever fails, the replica restores a whole epoch."""

import itertools
import json
import random
import socket
import threading
import time

import pytest
from rig import CKPTCTL, FOREVER, MIB, wait_for


@pytest.mark.parametrize("name", ["store", "rank-0"])
def test_a_push_may_be_killed_at_every_request(rig, relay, name):
    rig.store = rig.folder / name
    rig.write(last := 100)
    rig.push()
    held, outcomes = last, set()
    for point in itertools.count():
        rig.write(last := last + 60)
        pushers, countdown = [], itertools.count(point // 2, -1)

        def kill(request, pushers=pushers, countdown=countdown, lands=point % 2):
            if next(countdown) == 0:
                wait_for(lambda: pushers)[0].kill()
                if lands:
                    request.forward()
                request.hang_up()
                pushers.append("killed")

        relay.meddle = kill
        pushers.append(rig.start_push())
        if pushers[0].wait() == 0:
            break
        wait_for(lambda pushers=pushers: "killed" in pushers)
        step = rig.restored_step()
        assert step in (held, last)
        outcomes.add(step == last)
        relay.meddle = lambda request: None
        rig.push()
        held = last
    assert point >= 16 and outcomes == {False, True}
    assert rig.restored_step() == last


def test_a_follower_may_be_killed_at_any_moment(rig):
    chance = random.Random(7)
    writer = rig.start(*rig.scribe(FOREVER, pause_us=500))
    held = 0
    for _ in range(12):
        follower = rig.start_push("--follow", "--interval", "0.001")
        reported = json.loads(follower.stdout.readline())["held"]["step"]
        time.sleep(chance.uniform(0, 0.05))
        follower.kill()
        follower.wait()
        before, held = held, rig.restored_step(MAY_EVICT=1)
        assert before <= reported <= held
    rig.stop(writer)


def test_the_next_push_removes_what_a_killed_one_left(rig, relay):
    rig.shape, rig.size = "growing", "64M"
    rig.write(1000)
    relay.meddle = lambda request: request.puts(".index") and (pusher.kill(), request.hang_up())
    pusher = rig.start_push()
    assert pusher.wait() == -9 and len(orphans := rig.packs()) == 2
    assert "there is no replica" in rig.ckptctl("pull", rig.url, rig.folder / "no", code=3).err
    relay.meddle = lambda request: None
    rig.push()
    assert not rig.sizes().keys() & set(orphans)
    assert rig.restored_step() == 1000


def cut_short(request):
    status, body, headers = request.forward()
    request.answer(status, body, headers | {"Content-Length": len(body) + 9})
    request.hang_up()


TROUBLES = {
    "500": lambda request: request.answer(500),
    "slow down": lambda request: request.answer(503, b"<Error><Code>SlowDown</Code></Error>"),
    "hang-up": lambda request: request.hang_up(),
    "lost answer": lambda request: (request.forward(), request.hang_up()),
    "cut short": cut_short,
}


@pytest.mark.parametrize("trouble", TROUBLES)
def test_every_request_is_repeated(rig, relay, trouble):
    turns = itertools.cycle([True, False])
    relay.meddle = lambda request: next(turns) and TROUBLES[trouble](request)
    rig.write(50)
    rig.push()
    rig.ckptctl("pull", rig.url, rig.folder / "copy")
    assert rig.check(rig.folder / "copy") == 50


@pytest.mark.parametrize("length", [0, 100])
def test_a_manifest_that_is_cut_off_leaves_the_old_one(rig, relay, length):
    rig.write(10)
    rig.push()
    rig.write(20)

    def cut_off(request):
        if request.puts(".manifest"):
            upload = request.begin_forwarding(length)
            upload.sock.shutdown(socket.SHUT_WR)
            upload.sock.recv(1)  # until the server has made up its mind
            upload.close()
            request.answer(403)

    relay.meddle = cut_off
    rig.finish(rig.start_push(), 1)
    assert rig.restored_step() == 10


def test_bytes_that_are_spoilt_on_their_way_are_sent_again(rig, relay):
    turns = itertools.cycle([True, False])

    def spoil(request):
        if request.command == "PUT" and next(turns):
            request.body = request.body[::-1]

    relay.meddle = spoil
    rig.write(20)
    rig.push()
    assert rig.restored_step() == 20


def test_repetitions_back_off_and_end(rig, relay):
    rig.write(10)
    rig.push()
    rig.write(20)
    relay.requests.clear()
    relay.meddle = lambda request: request.puts(".index") and request.answer(503)
    assert "answers 503" in rig.finish(rig.start_push("--timeout", "5"), 1).err
    assert sum(method == "PUT" and ".index" in path for method, path in relay.requests) <= 9
    assert rig.restored_step() == 10


def test_a_server_that_says_nothing_is_given_up(rig, relay):
    rig.write(10)
    ended = threading.Event()
    relay.meddle = lambda request: (ended.wait(), request.hang_up())
    assert "does not answer" in rig.finish(rig.start_push("--timeout", "0.2"), 1).err
    ended.set()


def test_the_server_may_be_restarted_in_mid_upload(rig, relay):
    rig.shape, rig.size = "growing", "64M"
    rig.write(10)
    rig.push()
    rig.write(1000)
    packs, steps = itertools.count(), []

    def restart(request):
        if not request.puts(".pack") or next(packs) != 1:
            return
        upload = request.begin_forwarding(len(request.body) // 2)
        rig.server.kill()
        upload.close()
        rig.server.start()
        steps.append(wait_for(lambda: rig.server.request("GET", first_pack)[0] == 200))
        steps.append(rig.restored_step())
        request.hang_up()

    (first_pack,) = rig.packs()
    relay.meddle = restart
    assert rig.push("--timeout", "300")["sent_bytes"] < 17 * MIB
    assert steps == [True, 10]
    assert rig.restored_step() == 1000


def test_an_unreachable_replica_shows_as_lag(rig, relay):
    rig.write(10)
    assert rig.status()["replica"] is None
    follower = rig.follow()
    wait_for(lambda: rig.held_step() == 10)
    relay.meddle = lambda request: request.answer(503)
    rig.write(35)
    wait_for(lambda: rig.status()["replica"]["failures"])
    lag = rig.status()["replica"]
    assert (lag["url"], lag["held"]["epoch"], lag["lag_epochs"]) == (rig.url, 10, 25)
    assert lag["lag_seconds"] > 0 and "answers 503" in lag["error"]
    text, metrics = (rig.ckptctl(command, rig.store).out for command in ["status", "metrics"])
    assert "replica lag    25 epochs" in text and "answers 503" in text
    assert f'concordia_replica_lag_epochs{{store="{rig.store}"}} 25\n' in metrics
    assert "answers 503" in metrics

    relay.meddle = lambda request: None
    wait_for(lambda: rig.status()["replica"]["error"] is None)
    assert rig.status()["replica"]["lag_epochs"] == 0
    assert rig.stop(follower).err.count("is not being replicated") == 1
    assert rig.restored_step() == 35


def test_a_pull_starts_again_if_a_push_removes_its_files(rig, relay):
    rig.shape = "hot"
    rig.write(1)
    rig.push()
    steps = iter([2, 3])

    def overtake(request):
        if request.path.endswith(".pack") and (step := next(steps, None)):
            rig.write(step)
            rig.push(**rig.server.variables())

    relay.meddle = overtake
    rig.ckptctl("pull", rig.url, rig.folder / "copy")
    assert rig.check(rig.folder / "copy") == 3


def test_a_killed_pull_leaves_no_store(rig, relay):
    rig.write(50)
    rig.push()
    relay.meddle = lambda request: request.path.endswith(".pack") and puller.kill()
    puller = rig.start(CKPTCTL, "pull", rig.url, copy := rig.folder / "copy")
    assert puller.wait() == -9 and not copy.exists()
    relay.meddle = lambda request: None
    rig.ckptctl("pull", rig.url, copy)
    assert sorted(path.name for path in rig.folder.iterdir()) == ["copy", "store"]


@pytest.mark.parametrize("kind", [".pack", ".index", ".manifest"])
@pytest.mark.parametrize("harm", ["flip", "cut", "remove"])
def test_damage_is_refused_and_can_be_mended(rig, kind, harm):
    rig.write(50)
    rig.push()
    (key,) = (key for key in rig.sizes() if key.endswith(kind))
    body = bytearray(rig.server.get(key))
    body[len(body) // 2] ^= 1
    if harm == "remove":
        rig.server.delete(key)
    else:
        rig.server.put(key, bytes(body if harm == "flip" else body[: len(body) // 2]))
    is_gone = (kind, harm) == (".manifest", "remove")
    rig.ckptctl("pull", rig.url, rig.folder / "copy", code=3 if is_gone else 5)
    assert [path.name for path in rig.folder.iterdir()] == ["store"]

    if kind == ".manifest" and not is_gone:
        assert "--force" in rig.finish(rig.start_push(), 5).err
    is_hidden = (kind, harm) == (".pack", "flip") or (kind == ".manifest" and not is_gone)
    rig.push(*["--force"] * is_hidden)
    assert rig.restored_step() == 50 and len(rig.sizes()) == 3


def test_damage_in_the_store_is_not_pushed(rig):
    rig.shape = "hot"
    rig.write(1)
    rig.push()
    rig.write(2)
    with rig.store.open("r+b") as store:
        store.seek(3 * MIB)
        store.write(b"damage")
    assert "is damaged" in rig.finish(rig.start_push(), 5).err
    assert rig.restored_step() == 1
