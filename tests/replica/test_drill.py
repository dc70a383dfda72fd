"""ckptctl drill --replica."""

import json
import signal

import pytest
from rig import BUILD, CKPTCTL, wait_for

SUBJECT = BUILD / "tests/ckptctl/subject"


def drill(rig, *arguments, code=0, **variables):
    command = ["drill", "--json", "--replica", rig.url, *arguments]
    return json.loads(rig.ckptctl(*command, code=code, **variables).out)


def failure(rig, *arguments, **variables):
    found = drill(rig, "--kills=1", "--fault=lose-store", *arguments, code=1, **variables)
    return f"{found['failure']['cause']}: {found['failure']['message']}"


@pytest.mark.parametrize("shape", [[], ["--ranks=2"]], ids=["alone", "group"])
def test_a_lost_store_comes_back_and_the_replica_at_the_url_is_untouched(rig, shape):
    rig.write(5)
    rig.push()
    before = rig.sizes()
    report = drill(rig, *shape, "--kills=4", "--fault=lose-store", SUBJECT)
    faults = report["faults"]
    assert [fault["kind"] for fault in faults] == ["lose-store"] * 4
    assert all(fault["resumed_epoch"] > 0 for fault in faults)
    has_moved = max(fault["replica_epoch"] for fault in faults) > faults[0]["replica_epoch"]
    assert has_moved or report["faults_missed"] > 0  # a miss starts a round on an empty replica
    assert rig.sizes() == before
    assert rig.restored_step() == 5


def test_it_joins_the_other_faults_and_a_standby(rig):
    report = drill(rig, "--standby", "--kills=8", SUBJECT)
    kinds = {fault["kind"] for fault in report["faults"]}
    assert kinds == {"kill", "kill-commit", "stop", "lose-store"}
    assert report["takeovers"] > 0
    assert not rig.sizes()


@pytest.mark.parametrize(
    ("flaw", "start", "words"),
    [
        ("loses-epochs", "epoch-lost", "was in the replica"),
        ("never-restores", "started-over", "restored nothing"),
    ],
)
def test_a_program_that_ignores_what_was_pulled_fails(rig, flaw, start, words):
    found = failure(rig, SUBJECT, flaw)
    assert found.startswith(start)
    assert words in found
    assert not rig.sizes()


def test_a_replica_that_has_lost_its_data_fails(rig, relay):
    def lose_packs(request):
        if request.command == "GET" and request.path.endswith(".pack"):
            request.answer(404)

    relay.meddle = lose_packs
    assert failure(rig, SUBJECT).startswith("replica-failed")


def test_a_damaged_replica_fails_even_if_no_store_is_lost(rig, relay):
    def spoil_manifest(request):
        if request.command == "GET" and request.path.endswith(".manifest"):
            request.answer(200, b"spoilt", {"ETag": '"0"'})

    relay.meddle = spoil_manifest
    ran = rig.ckptctl("drill", "--replica", rig.url, "--kills=1", "--fault=kill", SUBJECT, code=1)
    assert "FAIL: the replica cannot be pulled" in ran.out
    assert "its manifest is not sound" in ran.err


def test_a_replica_that_takes_nothing_fails(rig, relay):
    relay.meddle = lambda request: request.command == "PUT" and request.answer(403)
    assert failure(rig, "--stall-timeout=2", SUBJECT).startswith(
        "replica-failed: the replica has not caught up"
    )


def test_a_refusal_is_met_before_the_program_runs(rig):
    ran = rig.folder / "ran"
    assert failure(rig, "touch", ran, AWS_SECRET_ACCESS_KEY="wrong").startswith("replica-failed")
    assert not ran.exists()


def test_a_store_cannot_be_lost_without_a_replica(rig):
    assert "needs --replica" in rig.ckptctl("drill", "--fault=lose-store", SUBJECT, code=2).err


def test_an_interrupted_drill_erases_its_keys(rig):
    process = rig.start(
        CKPTCTL, "drill", "--replica", rig.url, "--kills=9999", "--fault=lose-store", SUBJECT
    )
    wait_for(rig.packs)
    rig.stop(process, -signal.SIGTERM)
    assert not rig.sizes()
