"""What ckptctl writes for other programs, read by NumPy and by Prometheus's own parser."""

import io
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

CKPTCTL, PUT = sys.argv[1:]
IDENTITY = 'a "model"\\ \u2603'


def put(store, name, data):
    subprocess.run([PUT, store, IDENTITY, name], input=data, check=True)


def ckptctl(*words):
    return subprocess.run([CKPTCTL, *words], stdout=subprocess.PIPE, check=True).stdout


def check_arrays(store):
    def load(*options):
        return np.load(io.BytesIO(ckptctl("dump", store, *options)))

    data = np.random.default_rng(1).integers(0, 2, 1_200_000, dtype=np.uint8).tobytes()
    put(store, "kv", data)
    sized = [f"{kind}{bits}" for kind in ("int", "uint", "float") for bits in (16, 32, 64)]
    for dtype in ["bool", "int8", "uint8", *sized]:
        array = load("kv", "--dtype", dtype, "--shape", "-1,3,50")
        assert array.dtype == dtype and array.shape[1:] == (3, 50) and array.tobytes() == data
    assert load("kv", "--npy").shape == (len(data),)

    floats = np.array([1.0, -2.5, 3.0e38, 0.15625], dtype=np.float32)
    halves = (floats.view(np.uint32) >> 16).astype(np.uint16)
    put(store, "bf16", halves.tobytes())
    wanted = (halves.astype(np.uint32) << 16).view(np.float32).reshape(2, 2)
    assert np.array_equal(load("bf16", "--dtype", "bfloat16", "--shape", "(2, 2)"), wanted)

    put(store, "empty", b"")
    target = store.with_name("empty.npy")
    ckptctl("dump", store, "empty", "--output", target)
    assert np.load(target).shape == (0,)


def check_metrics(store):
    plain = ['quote " and \\ slash', "} 1", "\u2603", "\\x0a"]
    for name in [*plain, "\n", b"\xff"]:
        put(store, name, b"1234")
    text = ckptctl("metrics", "--objects", store).decode()
    families = {family.name: family for family in text_string_to_metric_families(text)}
    assert all(family.type in ("gauge", "counter") for family in families.values())
    samples = [sample for family in families.values() for sample in family.samples]
    assert len({(s.name, *s.labels.items()) for s in samples}) == len(samples)
    assert all(sample.labels["store"] == str(store) for sample in samples)

    assert families["concordia_store_info"].samples[0].labels["identity"] == IDENTITY
    assert families["concordia_epoch"].samples[0].value == 6
    assert families["concordia_payload_bytes"].samples[0].value == 4
    objects = families["concordia_object_size_bytes"].samples
    assert {s.labels["object"] for s in objects if "object_escaped" not in s.labels} == set(plain)
    assert {s.labels["object"] for s in objects if "object_escaped" in s.labels} == {
        "\\x0a",
        "\\xff",
    }


with tempfile.TemporaryDirectory() as folder:
    check_arrays(Path(folder, "arrays"))
    check_metrics(Path(folder, 'm\u00e9trique "1"'))
