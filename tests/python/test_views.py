from random import Random

import concordia
import pytest
from concordia import InvalidError, View

np = pytest.importorskip("numpy")
layouts = pytest.importorskip("layouts")


def test_any_layout_is_logged_in_c_order(store):
    random = Random(1)
    for _ in range(1500):
        layout, pool = layouts.Layout(random, may_overlap=True), layouts.random_pool(random)
        view = layout.view(pool)
        store.drop("x")
        store.write("x", view)
        store.commit(0)
        assert store.read("x") == layout.bytes_of(pool), layout
        assert (len(view), view.nbytes) == (len(layout.entries(pool)), store.size("x")), layout


def test_any_layout_is_filled_and_nothing_around_it(store):
    random = Random(2)
    for _ in range(1500):
        layout = layouts.Layout(random, may_overlap=False)
        source, target = layouts.random_pool(random), layouts.random_pool(random)
        expected = target.copy()
        layout.copy(source, expected)
        store.write("x", layout.bytes_of(source))
        store.commit(0)
        store.read_into("x", layout.view(target))
        assert np.array_equal(target, expected), layout


@pytest.mark.parametrize("tracker", ["declared", "hashed", "shadow"])
def test_a_region_comes_back_in_another_layout(path, tracker):
    cache = np.random.default_rng(0).random((3, 20, 8))
    with concordia.Store(path, identity="test", capacity=1 << 20) as store:
        region = store.region("kv", View(cache[:, ::-1], axis=1), tracker)
        store.restore()
        for token in range(20):
            cache[:, 19 - token] = token
            if tracker == "declared":
                region.mark(token)
            store.commit(token)
    restored = np.zeros((8, 3, 20)).transpose(2, 1, 0)
    with concordia.Store(path, identity="test") as store:
        store.region("kv", restored, tracker)
        assert store.restore().step == 19
    assert np.array_equal(restored, np.broadcast_to(np.arange(20)[:, None, None], (20, 3, 8)))


def test_scalars_and_empty_arrays(store):
    store.write("scalar", np.float32(1))
    store.write("rank 0", np.array(7, "u2"))
    store.write("empty", np.zeros((3, 0)))
    store.commit(0)
    assert [store.read(name) for name in ("scalar", "rank 0", "empty")] == [
        b"\0\0\x80?",
        b"\7\0",
        b"",
    ]
    store.read_into("scalar", np.zeros((0, 3)))
    with pytest.raises(InvalidError, match="would be empty"):
        store.region("region", np.zeros((3, 0)))


SHARING = {
    "a zero stride": lambda a: np.lib.stride_tricks.as_strided(a, (4, 4), (0, 1)),
    "sliding windows": lambda a: np.lib.stride_tricks.as_strided(a, (4, 4), (2, 1)),
    "an array twice": lambda a: [a, a],
    "overlapping arrays": lambda a: [a[:8], a[7:15]],
    "a block twice": lambda a: View(a.reshape(4, 4), 1, block_axis=0).take([1, 2, 1]),
}


@pytest.mark.parametrize("case", SHARING)
def test_shared_elements_are_not_filled(store, case):
    store.write("x", bytes(range(1, 65)))
    store.commit(0)
    array = np.zeros(16, "u1")
    for fill in store.read_into, store.region:
        with pytest.raises(InvalidError, match="share memory"):
            fill("x", SHARING[case](array))
    assert not array.any()


def test_interleaved_arrays_do_not_count_as_shared(store):
    store.write("x", bytes(range(16)))
    store.commit(0)
    both = np.zeros((4, 2, 2), "u1")
    store.read_into("x", [both[:, 0], both[:, 1]])
    assert both.tobytes() == bytes(range(16))


GRID = np.zeros((4, 6))
MISTAKES = {
    "at least one array": lambda: View([]),
    "no axis 2": lambda: View(GRID, 2),
    "no axis -3": lambda: View(GRID, 0, block_axis=-3),
    "are both 1": lambda: View(GRID, 1, block_axis=-1),
    r"array 1 has .*shape=\(3, 6\)": lambda: View([GRID, GRID[1:]]),
    r"array 1 has .*strides=\(8, 32\)": lambda: View([GRID, np.asfortranarray(GRID)]),
    "the block is 4, not from 0 to 3": lambda: View(GRID).take([4]),
    "the block is -1": lambda: View(GRID).take([-1]),
    "cut within a block": lambda: View(GRID, 1, block_axis=0)[1:].take([0]),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    with pytest.raises(InvalidError, match=message):
        MISTAKES[message]()


@pytest.mark.parametrize("index", [1, slice(None, None, 2)])
def test_only_runs_can_be_sliced(index):
    with pytest.raises(TypeError, match="slices with no step"):
        View(GRID)[index]
