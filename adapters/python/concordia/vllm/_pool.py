"""vLLM's KV cache as views, one block at a time."""

from collections.abc import Iterable

from concordia._arrays import Arrays
from concordia._memory import Layout
from concordia._store import Store
from concordia._view import View
from concordia.vllm._protocol import Block, Unprotected


class Pool:
    """Each layer is an array of [pages, heads, tokens, content], with any strides. A block is one
    page of every layer, or several where an attention kernel wants them smaller."""

    def __init__(self, layers: Iterable[object], block_count: int) -> None:
        alike: dict[Layout, list[object]] = {}
        for layer in layers:
            alike.setdefault(Arrays([layer]).layout, []).append(layer)
        self._views = [View(arrays) for arrays in alike.values()]
        if not alike or any(len(view) % block_count for view in self._views):
            raise Unprotected(f"the KV cache is not made of {block_count} blocks")
        self._block_count = block_count
        self.block_bytes = sum(view.nbytes for view in self._views) // block_count
        self.geometry = [
            (len(arrays), layout.shape[0] // block_count, *layout.shape[1:], layout.itemsize)
            for layout, arrays in alike.items()
        ]

    def gather(self, store: Store, block: Block) -> None:
        for part in self._parts(block):
            store.append(block.name, part)

    def scatter(self, store: Store, block: Block) -> None:
        offset = 0
        for part in self._parts(block):
            store.read_into(block.name, part, offset)
            offset += part.nbytes

    def _parts(self, block: Block) -> Iterable[View]:
        for view in self._views:
            pages = len(view) // self._block_count
            first = block.index_in_pool * pages
            yield view.take(range(first, first + pages))
