"""Looking into a store, and spoiling it."""

import json
import os
import subprocess

import concordia

CKPTCTL = f"{os.environ['TEST_BUILD']}/tools/ckptctl/ckptctl"


def ckptctl(*arguments):
    return subprocess.run([CKPTCTL, *arguments], check=True, stdout=subprocess.PIPE).stdout


def counters(store):
    return json.loads(ckptctl("status", "--json", store))["counters"]


def await_seals(folder):
    """A commit is sealed by another thread, which a busy machine can hold up."""
    for store in folder.glob("*"):
        while True:
            status = json.loads(ckptctl("status", "--json", store))
            now = status["counters"]
            if not status["writer"]["alive"] or now["sealed"] + now["voided"] == now["commits"]:
                break


def remove(store, *names):
    ckptctl("rm", store, *names)


def block_names(store):
    """In the order in which they were written."""
    epochs = json.loads(ckptctl("log", "--json", "--changes", store))["epochs"]
    changes = [change for epoch in epochs for change in epoch["changes"]]
    return [change["name"] for change in changes if change["kind"] == "write"]


def flip(store, offset):
    with open(store, "r+b") as file:
        byte = os.pread(file.fileno(), 1, offset)[0]
        os.pwrite(file.fileno(), bytes([byte ^ 1]), offset)


def damage_block(store, index):
    with concordia.Store(store, read_only=True) as reader:
        content = reader.read(block_names(store)[index], size=256)
    flip(store, store.read_bytes().index(content))
