"""Each kind of array in host memory."""

import array
import ctypes
import gc
import mmap
import weakref

import concordia
import pytest
from concordia import InvalidError, View

np = pytest.importorskip("numpy")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


class Exporter:
    """Hides all of an array but DLPack."""

    def __init__(self, array):
        self.array = array
        self.__dlpack_device__ = array.__dlpack_device__

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class OldExporter(Exporter):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


def logged(store, data):
    store.drop("x")
    store.write("x", data)
    store.commit(0)
    return store.read("x")


@pytest.mark.parametrize("wrap", [Exporter, OldExporter, memoryview])
def test_protocols_carry_strides(store, wrap):
    source = np.arange(60, dtype="f4").reshape(3, 4, 5)[::-1, 1:, ::2].transpose(1, 0, 2)
    assert logged(store, wrap(source)) == source.tobytes()
    target = np.zeros((3, 3, 6), "f4")[:, ::-1, ::2]
    store.read_into("x", wrap(target))
    assert np.array_equal(target, source)


def test_buffers(store):
    with mmap.mmap(-1, 4) as mapping:
        for target in bytearray(4), array.array("H", [0, 0]), mapping, ctypes.c_uint32():
            logged(store, b"abcd")
            store.read_into("x", target)
            assert bytes(target) == logged(store, target) == b"abcd"


@pytest.mark.parametrize("dtype", [">i4", "c16", "M8[s]", "U3", "?", [("O", "u1"), ("b", "f8")]])
def test_numpy_types_are_bytes(store, dtype):
    source = np.ones((2, 3), dtype)
    assert logged(store, source) == ctypes.string_at(source.ctypes.data, source.nbytes)


def test_what_is_read_only_is_logged_but_never_filled(store):
    frozen = np.zeros(4, "u1")
    frozen.flags.writeable = False
    for data in frozen, Exporter(frozen), memoryview(frozen), bytes(4), np.uint32(0):
        assert logged(store, data) == bytes(4)
        logged(store, b"abcd")
        for fill in store.read_into, store.region:
            with pytest.raises(InvalidError, match="read-only"):
                fill("x", data)


def test_what_is_not_plain_data_is_refused(store):
    objects = np.array([object()])
    for data in objects, memoryview(objects), np.zeros(1, [("a", "O")]), np.array(["a"], "T"):
        with pytest.raises(InvalidError, match="Python objects"):
            store.write("x", data)
    with pytest.raises(InvalidError, match="masked"):
        store.write("x", np.ma.array([1], mask=[True]))
    with pytest.raises(InvalidError, match="cannot share its memory"):
        store.write("x", Exporter(np.zeros(1, ">i4")))
    for data in "text", {"a": 1}, [1, 2], None:
        with pytest.raises(TypeError, match="is not an array"):
            store.write("x", data)


def test_a_copy_or_another_device_is_refused(store):
    copier = Exporter(np.zeros(4))
    copier.__dlpack__ = lambda **options: copier.array.__dlpack__(**options | {"copy": True})
    with pytest.raises(InvalidError, match="gave a copy"):
        store.region("x", copier)
    copier.__dlpack_device__ = lambda: (10, 0)
    with pytest.raises(InvalidError, match="device 10"):
        store.write("x", copier)


@pytest.mark.parametrize("wrap", [lambda array: array, Exporter, OldExporter, memoryview])
def test_a_region_keeps_its_array_until_it_is_closed(store, wrap):
    data = np.ones(1000)
    alive = weakref.ref(data)
    region = store.region("x", wrap(data))
    del data
    gc.collect()
    assert alive() is not None
    region.close()
    assert alive() is None


def test_a_buffer_cannot_be_resized_under_a_region(store):
    data = bytearray(1000)
    store.region("x", data)
    with pytest.raises(BufferError):
        data.extend(bytes(1 << 20))


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float32", "bool", "complex64"])
def test_torch_types(store, torch, dtype):
    source = torch.randn(4, 6, 5).relu().to(getattr(torch, dtype)).permute(2, 0, 1)[1:, :, ::2]
    expected = source.contiguous().view(torch.uint8).numpy().tobytes()
    assert logged(store, source) == logged(store, Exporter(source)) == expected
    target = torch.empty_like(source)
    store.read_into("x", target)
    assert logged(store, target) == expected


def test_parameters_are_restored_in_place(path, torch):
    models = [torch.nn.Linear(30, 20) for _ in range(2)]
    for model in models:
        with concordia.Store(path, identity="linear", capacity=1 << 20) as store:
            for name, parameter in model.named_parameters():
                store.region(name, parameter, "shadow")
            store.restore()
            store.commit(1)
    assert all(map(torch.equal, *(model.parameters() for model in models)))


def test_inference_tensors_and_broadcasts(store, torch):
    with torch.inference_mode():
        row = torch.arange(3, dtype=torch.uint8)
    assert logged(store, row.expand(2, 3)) == b"\0\1\2" * 2
    with pytest.raises(InvalidError, match="share memory"):
        store.read_into("x", row.expand(2, 3))


@pytest.mark.filterwarnings("ignore")
def test_tensors_whose_memory_is_not_their_value_are_refused(store, torch):
    for message, tensor in [
        ("on meta", torch.ones(2, device="meta")),
        ("sparse", torch.eye(2).to_sparse()),
        ("nested", torch.nested.nested_tensor([torch.ones(1), torch.ones(2)])),
        ("conjugated", torch.ones(2, dtype=torch.complex64).conj()),
        ("negated", torch.ones(2, dtype=torch.complex64).conj().imag),
        ("no memory", torch.Tensor._make_wrapper_subclass(wrapper_class(torch), (2,))),
    ]:
        with pytest.raises(InvalidError, match=message):
            store.write("x", tensor)


def wrapper_class(torch):
    """Like DTensor and the tensors of quantizing libraries."""

    class Wrapper(torch.Tensor):
        @classmethod
        def __torch_dispatch__(cls, *_):
            raise NotImplementedError

    return Wrapper


MOVES = {
    "to": lambda module: module.double(),
    "data": lambda module: setattr(module.weight, "data", module.weight.data.clone()),
    "freed": lambda module: module.weight.untyped_storage().resize_(0),
}


@pytest.mark.parametrize("move", MOVES)
def test_a_tensor_that_has_moved_is_noticed(store, torch, move):
    module = torch.nn.Linear(30, 20)
    view = View(module.weight)
    region = store.region("weight", view)
    store.restore()
    store.commit(1).wait()
    MOVES[move](module)
    for use in lambda: store.commit(2), store.restore, lambda: store.write("x", view):
        with pytest.raises(InvalidError, match="given other memory"):
            use()
    region.close()
    store.commit(2).wait()
