"""A small random transformer that is split over its ranks, and survives the death of any of them.

    torchrun --nproc-per-node 2 --max-restarts 3 split.py

The ranks meet in their stores' folder. With --gather they need no folder in common.
"""

import argparse
import os

import concordia
import torch
import torch.distributed as dist

VOCABULARY, WIDTH, HEADS, HEAD_SIZE = 256, 64, 4, 16


def connect() -> tuple[int, int]:
    """Without the prefix, restarted ranks may read each other's former addresses, and hang."""
    meeting, rank, size = next(dist.rendezvous("env://"))
    meeting = dist.PrefixStore(os.environ.get("TORCHELASTIC_RESTART_COUNT", "0"), meeting)
    dist.init_process_group("gloo", store=meeting, rank=rank, world_size=size)
    return rank, size


def all_gather(mine: bytes) -> list[bytes]:
    ours = torch.tensor(list(mine), dtype=torch.uint8)
    parts = [torch.empty_like(ours) for _ in range(dist.get_world_size())]
    dist.all_gather(parts, ours)
    return [bytes(part.tolist()) for part in parts]


class Shard:
    """One rank's heads of an attention layer, with their keys and values."""

    def __init__(self, rank: int, size: int, length: int) -> None:
        torch.manual_seed(0)
        self.embedding, self.output = torch.randn(2, VOCABULARY, WIDTH)
        self.position = torch.randn(length, WIDTH)
        weights = torch.randn(4, HEADS, HEAD_SIZE, WIDTH) / WIDTH**0.5
        self.weights = weights.tensor_split(size, dim=1)[rank]
        self.cache = torch.zeros(2, self.weights.shape[1], length, HEAD_SIZE)

    def next_token(self, token: int, place: int) -> int:
        state = self.embedding[token] + self.position[place]
        query, *key_and_value = self.weights[:3] @ state
        self.cache[:, :, place] = torch.stack(key_and_value)
        keys, values = self.cache[:, :, : place + 1]
        attention = torch.einsum("htd,hd->ht", keys, query).softmax(-1)
        state = torch.einsum("ht,htd,hdw->w", attention, values, self.weights[3])
        dist.all_reduce(state)
        return int((self.output @ state).argmax())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--gather", action="store_true")
    arguments = parser.parse_args()

    rank, size = connect()
    shard = Shard(rank, size, arguments.steps)
    tokens = torch.zeros(arguments.steps + 1, dtype=torch.int64)

    group = concordia.Group(rank=rank, size=size, gather=all_gather if arguments.gather else None)
    identity = f"split 1, {arguments.steps} steps"
    with concordia.Store(identity=identity, capacity=16 << 20, group=group) as store:
        cache = store.region("kv", concordia.View(shard.cache, axis=2), "declared")
        store.region("tokens", tokens)
        for step in range(store.restore().step, arguments.steps):
            tokens[step + 1] = shard.next_token(int(tokens[step]), step)
            cache.mark(step)
            store.commit(step + 1).wait()
            if arguments.gather and step % 16 == 0:
                store.cut()  # frees the room of the steps that no rank can go back to

    if rank == 0:
        print(*tokens.tolist())
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
