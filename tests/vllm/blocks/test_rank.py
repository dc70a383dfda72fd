"""A rank's store, with pools in host memory."""

import os
import time

import pytest
from concordia.vllm._files import Weights
from concordia.vllm._pool import Pool
from concordia.vllm._protocol import Block, Plan, Report, Unprotected
from concordia.vllm._rank import Rank
from stored import await_seals, counters

np = pytest.importorskip("numpy")
pools = pytest.importorskip("pools")


def open_rank(layers, blocks=8):
    return Rank(Pool(layers, blocks), pools.IDENTITY)


def numbered(first, count):
    return [Block(f"x/{number}", number % 8) for number in range(first, first + count)]


def test_layers_of_two_shapes():
    def layers(seed):
        wide = pools.allocate("LBNHC", 8, seed)[1]
        return [wide[0], wide[1, :, :1, :, :8], wide[2]]

    saved, loaded, expected = layers(1), layers(2), layers(2)
    rank = open_rank(saved)
    rank.save(Plan(saves=[Block("x/3", 3)]))
    rank.close()
    rank = open_rank(loaded)
    assert rank.load(Plan(loads={"request": [Block("x/3", 6)]})) == []
    for source, target, layer in zip(saved, expected, loaded, strict=True):
        target[6] = source[3]
        assert np.array_equal(layer, target)


def test_a_load_stops_at_the_first_block_that_is_gone():
    rank = open_rank(pools.allocate("LBNHC", 8, 1)[1])
    first, gone, last = numbered(0, 3)
    rank.save(Plan(saves=[first, last]))
    rank.take_report()
    assert rank.load(Plan(loads={"a": [first, gone, last], "b": [last]})) == [gone, last]
    assert rank.take_report() == Report(unsaved={gone.name})


def test_a_step_that_does_not_fit_is_reported_and_the_next_is_saved(monkeypatch, capfd):
    monkeypatch.setenv("CONCORDIA_SIZE", "1M")
    rank = open_rank(pools.allocate("LBNHC", 8, 1)[1])
    rank.take_report()
    too_many = numbered(0, 100)
    for _ in range(2):
        rank.save(Plan(saves=too_many))
        assert rank.take_report() == Report(unsaved={block.name for block in too_many})
    rank.save(Plan(saves=too_many[:2]))
    assert rank.load(Plan(loads={"a": too_many[:3]})) == too_many[2:3]
    assert capfd.readouterr().err.count("a step was not checkpointed") == 1


def test_evictions_are_reported(monkeypatch, stores):
    monkeypatch.setenv("CONCORDIA_SIZE", "1M")
    rank = open_rank(pools.allocate("LBNHC", 8, 1)[1])
    held, room = set(), rank.take_report().room
    for block in numbered(0, 5 * room):
        rank.save(Plan(saves=[block]))
        time.sleep(0.001)
        report = rank.take_report() or Report()
        held = (held | {block.name}) - report.evicted - report.unsaved
    await_seals(stores)
    assert counters(*stores.iterdir())["evicted"] > 0
    rank.close()
    found = open_rank(pools.allocate("LBNHC", 8, 1)[1]).take_report().found
    assert found <= held
    assert len(held) <= room


def test_a_store_too_small_to_be_of_use(monkeypatch):
    monkeypatch.setenv("CONCORDIA_SIZE", "1M")
    with pytest.raises(Unprotected, match="too small for blocks of 262144 bytes"):
        open_rank([np.zeros((8, 1 << 18), "u1")])


def test_only_the_owner_may_enter_the_folder(stores):
    open_rank(pools.allocate("LBNHC", 8, 1)[1]).close()
    assert stores.stat().st_mode & 0o777 == 0o700


def write_weights(folder, content):
    (folder / "shards").mkdir(parents=True)
    (folder / "shards/1.safetensors").write_text(content)
    (folder / "model.safetensors.index.json").write_text(
        '{"weight_map": {"w": "shards/1.safetensors"}}'
    )
    return folder


def now():
    """After everything so far, and before all that follows, by a file system's coarse clock."""
    moment = time.time_ns()
    time.sleep(0.02)
    return moment


def test_weights_are_known_by_their_contents(tmp_path):
    one, same, other = (write_weights(tmp_path / name, name[0]) for name in ("a1", "a2", "b"))
    (same / "README.md").write_text("notes")
    one, same, other = (Weights(folder, now()).digest for folder in (one, same, other))
    assert one == same != other


@pytest.mark.parametrize("change", ["write", "relink", "rename", "rename parent"])
def test_weights_that_change_under_their_path_are_noticed(tmp_path, change):
    first, second = (write_weights(tmp_path / name / "model", name) for name in "ab")
    link = tmp_path / "current"
    link.symlink_to(first.parent)
    weights = Weights(link / "model", now())
    weights.check_unchanged()
    if change == "write":
        shard = first / "shards/1.safetensors"
        facts = shard.stat()
        shard.write_text("c")
        os.utime(shard, ns=(facts.st_atime_ns, facts.st_mtime_ns))
    elif change == "relink":
        link.unlink()
        link.symlink_to(second.parent)
    else:
        old, new = (first, second) if change == "rename" else (first.parent, second.parent)
        old.rename(tmp_path / "gone")
        new.rename(old)
    with pytest.raises(Unprotected, match="has been written since vLLM started"):
        weights.check_unchanged()
