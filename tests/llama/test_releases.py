"""A release's conversations give llama.cpp the very tokens and cells that they gave it then."""

import hashlib
import json

import concordia
import pytest
from llama_server import ckptctl, prompt
from releases import RELEASES, pack, unpack

# Whether V is transposed follows from --flash-attn. The small batch lets positions leave the window.
SERVERS = {
    "llama": ["--flash-attn", "off", "--lora-scaled", "{folder}/lora.gguf:0.5"],
    "gemma2": ["--flash-attn", "on", "--ubatch-size", 64],
}
LENGTHS = {"llama": [20, 9], "gemma2": [20, 400]}
BUILD_DIGEST = slice(64, 80)  # of a heading


@pytest.fixture
def serve(start, store, tmp_path):
    def serve(kind, store=store):
        folder = store.parent
        options = [str(each).format(folder=folder) for each in SERVERS[kind]]
        options += ["--parallel", 2, "--ctx-size", 2048, "--slot-save-path", tmp_path]
        return start(*options, model=folder / "model.gguf", store=store, size="4M")

    return serve


def saved_digest(server, slot, folder):
    """llama.cpp's own file of the slot holds its tokens and cells, and nothing is computed for it."""
    server.ask(f"/slots/{slot}?action=save", {"filename": "slot"})
    return hashlib.sha256((folder / "slot").read_bytes()).hexdigest()


def pass_for_this_build(store, server):
    """Another build of llama.cpp rightly starts cold, so the headings get this one's digest."""
    server.complete(prompt(1, 5))
    server.stop()
    with concordia.Store(server.store, read_only=True) as fresh:
        digest = fresh.read(fresh.names()[0])[BUILD_DIGEST]
    identity = json.loads(ckptctl("status", "--json", store))["identity"]
    with concordia.Store(store, identity=identity) as old:
        for name in old.names():
            old.write(name, digest, BUILD_DIGEST.start)
        old.commit(old.sealed.step).wait()


@pytest.mark.parametrize("kind", SERVERS)
@pytest.mark.parametrize("release", RELEASES)
def test_its_conversations_are_restored(serve, store, tmp_path, release, kind):
    slots = unpack(release, f"llama-server-{kind}", store.parent)
    pass_for_this_build(store, serve(kind, store.with_name("fresh")))
    server = serve(kind)
    count = sum(len(each["tokens"]) for each in slots)
    assert server.messages() == [f"restored {count} tokens to 2 of llama-server's slots"]
    for slot, then in enumerate(slots):
        assert saved_digest(server, slot, tmp_path) == then["sha256"]
    for slot, then in enumerate(slots):
        assert server.examine([*then["tokens"], 5], id_slot=slot)[0] == len(then["tokens"])


@pytest.mark.parametrize("kind", SERVERS)
def record(gguf_files, serve, store, tmp_path, monkeypatch, kind):
    import numpy as np

    def compressible(seed, shapes, deviation=0.12):
        """Weights that repeat, and cells that are mostly zero."""
        values = np.random.default_rng(seed).normal(0, deviation, 251).astype(np.float32)
        tensors = {
            name: np.resize(values, size) + ("norm" in name) for name, size in shapes.items()
        }
        for name, tensor in tensors.items():
            if name.endswith(("attn_k.weight", "attn_v.weight", "lora_b")):
                tensor[np.arange(gguf_files.KV_WIDTH) % 31 != 1] = 0
        return {name: np.roll(each, n, -1) for n, (name, each) in enumerate(tensors.items())}

    monkeypatch.setattr(gguf_files, "random_tensors", compressible)
    gguf_files.write_tiny(store.with_name("model.gguf"), 1, kind)
    if kind == "llama":
        gguf_files.write_lora(store.with_name("lora.gguf"), 2)
    server, slots = serve(kind), []
    talks = [prompt(slot, length) for slot, length in enumerate(LENGTHS[kind])]
    for slot, tokens in enumerate(talks):
        server.complete(tokens, id_slot=slot)
    server.stop()
    server = serve(kind)  # whose window cache has only the positions that are still needed
    for slot, tokens in enumerate(talks):
        slots.append({"tokens": tokens, "sha256": saved_digest(server, slot, tmp_path)})
    server.stop()
    pack(f"llama-server-{kind}", store.parent, slots)
