"""Device memory, on whichever driver the loader finds: softgpu, under meson."""

import gc
import os
import signal
import threading
import types
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from random import Random

import concordia
import pytest
from concordia import InvalidError, View, WaitTimeoutError

np = pytest.importorskip("numpy")
cu = pytest.importorskip("cuda.bindings.driver")
gpu = pytest.importorskip("gpu")
layouts = pytest.importorskip("layouts")


@pytest.fixture(scope="module", autouse=True)
def context():
    os.environ["SOFTGPU_DEVICES"] = "2"
    gpu.ok(cu.cuInit(0))
    context = gpu.ok(cu.cuDevicePrimaryCtxRetain(0))
    gpu.ok(cu.cuCtxSetCurrent(context))
    return context


@pytest.fixture
def memory():
    return gpu.Memory(np.zeros((16, 256), "u1"))


@pytest.fixture
def warm_store(store, memory):
    """Its first device commit allocates, which waits for every stream."""
    store.write("x", gpu.CudaArray(memory))
    store.commit(0).wait()
    return store


@pytest.mark.parametrize("kind", [gpu.CudaArray, gpu.DlpackArray])
def test_any_layout_is_logged_and_filled(store, kind):
    random = Random(3)
    for case in range(120):
        layout = layouts.Layout(random, may_overlap=case % 2 and kind is gpu.CudaArray)
        if kind is gpu.DlpackArray and layout.dtype == "V16":
            layout.dtype = "c16"
        source, target = (gpu.Memory(layouts.random_pool(random)) for _ in range(2))
        store.drop("x")
        store.write("x", layout.view(source.host, partial(kind, source)))
        store.commit(0)
        assert store.read("x") == layout.bytes_of(source.host), layout
        if case % 2 == 0:
            store.read_into("x", layout.view(target.host, partial(kind, target)))
            layout.copy(source.host, target.host)
            assert np.array_equal(target.download(), target.host), layout


@pytest.mark.parametrize("tracker", ["declared", "hashed"])
def test_a_region_comes_back_at_other_addresses(path, tracker):
    old, new = (gpu.Memory(np.zeros((2, 8, 256), "u1")) for _ in range(2))
    marks = gpu.Memory(np.array([5, -1], "i8"))
    with concordia.Store(path, identity="test", capacity=8 << 20) as store:
        region = store.region("kv", View(gpu.CudaArray(old), axis=1), tracker)
        store.restore()
        store.commit(0).wait()
        before = store.counter("payload_bytes")
        for head, token in np.ndindex(2, 8):
            if token in (2, 5):
                gpu.ok(cu.cuMemsetD8(old.address + 256 * (8 * head + token), token + head, 256))
        if tracker == "declared":
            region.mark(2)
            region.mark_device(gpu.CudaArray(marks))
        store.commit(1).wait()
        assert store.counter("payload_bytes") - before == 2 * 512
    with concordia.Store(path, identity="test") as store:
        store.region("kv", View(gpu.DlpackArray(new), axis=1), tracker)
        assert store.restore().step == 1
    assert old.download().any() and np.array_equal(new.download(), old.download())


STREAM_FORMS = {
    "the array's": None,
    "a handle": int,
    "cuda-bindings'": lambda stream: stream,
    "PyTorch's": lambda stream: types.SimpleNamespace(cuda_stream=int(stream)),
    "CuPy's": lambda stream: types.SimpleNamespace(ptr=int(stream)),
    "the protocol": lambda stream: types.SimpleNamespace(__cuda_stream__=lambda: (0, int(stream))),
}


@pytest.mark.parametrize("form", STREAM_FORMS)
def test_a_commit_takes_its_place_in_the_stream(warm_store, memory, form):
    stream, convert = gpu.new_stream(), STREAM_FORMS[form]
    with gpu.Blockage(stream):
        memory.fill(1, stream)
        warm_store.write("x", gpu.CudaArray(memory, stream=None if convert else stream))
        ticket = warm_store.commit(1, convert and [convert(stream)])
        memory.fill(2, stream)
        with pytest.raises(WaitTimeoutError):
            ticket.wait(0.06)
    assert set(warm_store.read("x")) == {1}


def test_a_region_follows_its_array_to_another_stream(store, memory):
    array, stream = gpu.CudaArray(memory), gpu.new_stream()
    region = store.region("r", array, "declared")
    store.restore()
    region.mark(0, 16)
    store.commit(0).wait()
    array.__cuda_array_interface__["stream"] = int(stream)
    with gpu.Blockage(stream):
        memory.fill(1, stream)
        region.mark(0, 16)
        with pytest.raises(WaitTimeoutError):
            store.commit(1).wait(0.06)
    assert set(store.read("r")) == {1}


def test_a_read_follows_the_work_in_its_stream(warm_store, memory):
    stream = gpu.new_stream()
    blockage = gpu.Blockage(stream)
    warm_store.read_into("x", gpu.CudaArray(memory))
    with blockage:
        memory.fill(1, stream)
        threading.Timer(0.2, blockage.__exit__).start()
        warm_store.read_into("x", gpu.CudaArray(memory, stream=stream))
        assert blockage.word.value == 1
    gpu.synchronise()
    assert not memory.download().any()


def test_an_array_lives_until_its_commit_has_read_it(warm_store, memory):
    stream = gpu.new_stream()
    array = gpu.CudaArray(memory, stream=stream)
    alive = weakref.ref(array)
    with gpu.Blockage(stream):
        warm_store.write("x", array)
        del array
        ticket = warm_store.commit(1)
        warm_store.commit(2)
        gc.collect()
        assert alive() is not None
    ticket.wait()
    assert alive() is None


def test_arrays_are_let_go_though_nobody_waits(warm_store, memory):
    array = gpu.CudaArray(memory)
    alive = weakref.ref(array)
    warm_store.write("x", array)
    del array
    warm_store.commit(1)
    warm_store.names()
    warm_store.commit(2)
    assert alive() is None


def test_ctrl_c_ends_a_wait_and_nothing_else(warm_store, memory):
    stream = gpu.new_stream()
    with gpu.Blockage(stream):
        memory.fill(3, stream)
        warm_store.write("x", gpu.CudaArray(memory, stream=stream))
        ticket = warm_store.commit(1)
        usual = signal.signal(signal.SIGINT, signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
            ticket.wait()
        signal.signal(signal.SIGINT, usual)
    ticket.wait()
    assert set(warm_store.read("x")) == {3}


@pytest.mark.parametrize("allocate", [cu.cuMemAlloc, lambda size: cu.cuMemAllocAsync(size, 0)])
@pytest.mark.parametrize("other_device", [None, 1])
def test_the_arrays_context_is_used_and_the_threads_kept(store, allocate, other_device):
    if other_device and gpu.ok(cu.cuDeviceGetCount()) < 2:
        pytest.skip("there is only one device")
    memory = gpu.Memory(np.arange(256, dtype="u1"), allocate)

    def work():
        if other_device:
            gpu.ok(cu.cuCtxSetCurrent(gpu.ok(cu.cuDevicePrimaryCtxRetain(other_device))))
        before = int(gpu.ok(cu.cuCtxGetCurrent()))
        store.write("x", gpu.CudaArray(memory))
        store.commit(0).wait()
        assert int(gpu.ok(cu.cuCtxGetCurrent())) == before

    with ThreadPoolExecutor() as pool:
        pool.submit(work).result()
    assert store.read("x") == bytes(range(256))


def test_a_store_serves_one_context(warm_store, memory):
    if gpu.ok(cu.cuDeviceGetCount()) < 2:
        pytest.skip("there is only one device")
    gpu.ok(cu.cuCtxPushCurrent(gpu.ok(cu.cuDevicePrimaryCtxRetain(1))))
    foreign = gpu.CudaArray(gpu.Memory(memory.host))
    gpu.ok(cu.cuCtxPopCurrent())
    with pytest.raises(InvalidError, match="another CUDA context"):
        warm_store.write("x", foreign)
    with pytest.raises(InvalidError, match="several GPUs"):
        warm_store.write("x", [gpu.CudaArray(memory), foreign])


@pytest.mark.parametrize(
    ("message", "fields"),
    [
        ("not memory that CUDA knows", {"data": (4096, False)}),
        ("not all allocated", {"shape": (1 << 20, 256)}),
        ("not plain data", {"typestr": "|O8"}),
        ("masked", {"mask": object()}),
        ("the strides", {"strides": (1,)}),
    ],
)
def test_a_bad_interface_is_refused(warm_store, memory, message, fields):
    array = gpu.CudaArray(memory)
    array.__cuda_array_interface__ |= fields
    with pytest.raises(InvalidError, match=message):
        warm_store.write("x", array)
    warm_store.commit(1).wait()


def test_bad_marks_are_refused(store, memory):
    region = store.region("r", gpu.CudaArray(memory), "declared")
    whole = gpu.Memory(np.zeros(4, "i4"))
    for marks in whole.host, gpu.CudaArray(gpu.Memory(np.zeros(4, "f4"))), gpu.CudaArray(memory):
        with pytest.raises(InvalidError, match="one device array of int32 or int64"):
            region.mark_device(marks)
    with pytest.raises(InvalidError, match="contiguous"):
        region.mark_device(gpu.DlpackArray(whole, whole.host[::2]))


def test_pytorchs_current_stream_is_used(store):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("PyTorch's CUDA needs a real GPU")
    with torch.cuda.stream(torch.cuda.Stream()):
        tensor = torch.zeros(64, 32, dtype=torch.uint8, device="cuda").t()
        for step in range(3):
            torch.cuda._sleep(10**8)
            store.write("x", tensor.fill_(step))
            store.commit(step)
            tensor.fill_(9)
            assert set(store.read("x")) == {step}
        store.read_into("x", tensor)
        assert bool((tensor == 2).all())
