"""The names of a request's blocks: a hash chain over all that their bytes depend on.

vLLM's own hashes will not do. They can differ between processes, and know an adapter by its path.
"""

import array
import hashlib
import re
from typing import Any

from concordia.vllm._files import digest_of

BASE_MODEL = "base"
_SCOPE_DIGITS = 12
_BLOCK_DIGITS = 32


class Chain:
    """Names are ADAPTER/SALT/BLOCK, so that one adapter's or one tenant's can be picked out."""

    def __init__(self, request: Any, block_size: int, adapter: str) -> None:
        self.names: list[str] = []
        self._request, self._block_size = request, block_size
        salt = request.cache_salt
        salt = hashlib.sha256(salt.encode(errors="surrogatepass")).hexdigest() if salt else "-"
        self.scope = f"{adapter[:_SCOPE_DIGITS]}/{salt[:_SCOPE_DIGITS]}"
        self._link = digest_of([adapter, salt])

        self._media: dict[int, list[tuple[str, int, int]]] = {}  # by the block they start in
        self.nameless_from: int | None = None
        for item in sorted(request.mm_features, key=lambda item: item.mm_position.offset):
            start, length = item.mm_position.offset, item.mm_position.length
            # Any other identifier is a client's or a counter's, and may be given out again.
            if not re.fullmatch(r"[0-9a-f]{64,}", item.identifier.rpartition(":")[2]):
                self.nameless_from = start // block_size
                break
            self._media.setdefault(start // block_size, []).append((item.identifier, start, length))

    def extend(self, count: int) -> int:
        """Names the first `count` blocks, whose tokens must be known. Says how many it could."""
        if self.nameless_from is not None:
            count = min(count, self.nameless_from)
        size = self._block_size
        for index in range(len(self.names), count):
            link = hashlib.sha256(self._link.encode())
            link.update(
                array.array("q", self._request.all_token_ids[index * size : (index + 1) * size])
            )
            if index in self._media:
                link.update(digest_of(self._media[index]).encode())
            self._link = link.hexdigest()
            self.names.append(f"{self.scope}/{self._link[:_BLOCK_DIGITS]}")
        return count


def adapter_of(name: str) -> str:
    return name.partition("/")[0]
