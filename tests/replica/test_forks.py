"""A file copy of a store, which has gone on by a history of its own past the original's replica."""

import shutil

import pytest
from release import digests


class Fork:
    """Copied at step 5. The original has reached step 10, and has been pushed."""

    def __init__(self, rig, ranks):
        self.rig, self.ranks, self.original = rig, ranks, rig.store
        self.write(5)
        self.push()
        self.copy = rig.folder / "copy"
        (shutil.copytree if ranks else shutil.copy)(self.original, self.copy)
        self.write(10)
        self.push()
        rig.store, rig.seed = self.copy, 2

    def stores(self, path):
        return [path / f"rank-{rank}" for rank in range(self.ranks)] or [path]

    def write(self, last):
        if self.ranks:
            self.rig.write_group([last] * self.ranks)
        else:
            self.rig.write(last)

    def push(self, *options, store=None, code=0):
        return self.rig.finish(self.rig.start_push(*options, store=store), code).err

    def epochs(self, path):
        """Each retained epoch's objects, with their sizes, holes and digests."""
        found = {}
        for rank, store in enumerate(self.stores(path)):
            status = self.rig.status(store)
            for epoch in range(status["oldest_epoch"], status["sealed"]["epoch"] + 1):
                found[rank, epoch] = digests(self.rig, store, epoch)
        return found

    def assert_replica_is(self, epochs, newest):
        pulled = self.rig.folder / "pulled"
        self.rig.ckptctl("pull", "--force", self.rig.url, pulled)
        found = self.epochs(pulled)
        assert found == {key: epochs.get(key) for key in found}
        assert max(found) == max(epochs) and found[max(found)]["step"] == newest


# With `sparse`, the copy never writes where the original did, so nothing but a comparison finds it.
@pytest.fixture(params=[("mixed", 0), ("sparse", 0), ("mixed", 2)], ids=str)
def fork(request, rig):
    (rig.shape, ranks), rig.size = request.param, "32M"
    return Fork(rig, ranks)


def test_it_is_refused_at_any_step_unless_it_is_forced(rig, fork):
    keys = rig.sizes()
    for last, words in (7, "a later state of"), (10, "another copy of"), (13, "another copy of"):
        fork.write(last)
        assert f"holds epoch 10 of {words}" in fork.push(code=6)
    assert rig.sizes() == keys
    fork.assert_replica_is(fork.epochs(fork.original), 10)

    fork.push("--force")
    fork.assert_replica_is(fork.epochs(fork.copy), 13)
    rig.store = fork.original
    fork.write(16)
    assert "holds epoch 13 of another copy of" in fork.push(code=6)


def test_once_its_journal_is_rewritten_it_replaces_the_replica_whole(rig, fork):
    fork.write(12)
    for store in fork.stores(fork.copy):
        rig.ckptctl("compact", store)
    fork.write(14)
    epochs = fork.epochs(fork.copy)
    assert epochs[0, 14]["objects"] != fork.epochs(fork.original)[0, 10]["objects"]
    fork.push()
    fork.assert_replica_is(epochs, 14)
