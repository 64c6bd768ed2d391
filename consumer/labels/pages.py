"""Sparse counters in numbered records of the store."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from consumer.labels.sparse import SparseCounts
from consumer.store.transaction import Transaction

_PAGES_AT_ONCE = 64


@dataclass(frozen=True)
class SparsePages:
    transaction: Transaction
    prefix: str
    pages: set[int]
    """Those that exist. It is changed in place, and whoever stores it must guard it."""

    def load(self, pages: Sequence[int]) -> Iterator[SparseCounts]:
        for start in range(0, len(pages), _PAGES_AT_ONCE):
            chunk = {page: page in self.pages for page in pages[start : start + _PAGES_AT_ONCE]}
            self.transaction.get_many([self._key(page) for page in chunk if chunk[page]], guard=False)
            for page, exists in chunk.items():
                yield SparseCounts.load(self.transaction, self._key(page)) if exists else SparseCounts()

    def put(self, page: int, counts: SparseCounts) -> None:
        counts.save(self.transaction, self._key(page))
        self.pages.add(page)

    def add_pages(self, added: Mapping[int, SparseCounts]) -> None:
        for (page, counts), stored in zip(added.items(), self.load(list(added)), strict=True):
            self.put(page, SparseCounts.summed([stored, counts]) if len(stored.cells) else counts)

    def forget(self, pages: set[int]) -> None:
        self.transaction.delete(map(self._key, pages))
        self.pages.difference_update(pages)

    def forget_before(self, page: int) -> None:
        self.forget({own for own in self.pages if own < page})

    def _key(self, page: int) -> str:
        return f"{self.prefix}{page}"
