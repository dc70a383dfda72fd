"""What `push --follow` costs a writer, and what it sends. docs/replicas.md has the command."""

import json
import statistics
import time

import pytest
from rig import FOREVER

SECONDS, ROUNDS = 2.5, 3


def run(rig, follows):
    rig.url += "-again"
    rig.write(1)
    follower = rig.start_push("--follow") if follows else None
    if follower:
        follower.stdout.readline()
    writer = rig.start(*rig.scribe(FOREVER, pause_us=2000))
    time.sleep(SECONDS)
    written = json.loads(rig.stop(writer).out)
    assert written["refused_full"] == written["holds_expired"] == 0
    sent = 0
    if follower:
        sent = sum(json.loads(line)["sent_bytes"] for line in rig.stop(follower).out.splitlines())
        assert rig.restored_step() == written["step"]
    rig.store.unlink()
    return (written["step"] - 1) / written["ns"] * 1e9, sent / written["changed_bytes"]


@pytest.mark.parametrize(
    "shape, name", [("growing", "rank-0"), ("sparse", "store"), ("hot", "store")]
)
def test_cost(rig, shape, name):
    rig.shape, rig.size, rig.store = shape, "128M", rig.folder / name
    rounds = [(run(rig, False)[0], *run(rig, True)) for _ in range(ROUNDS)]
    alone, beside, sent = map(statistics.median, zip(*rounds, strict=True))
    print(f"\n{shape}: {alone:.0f} commits/s alone, {beside:.0f} followed; {sent:.3f} B/B sent")
