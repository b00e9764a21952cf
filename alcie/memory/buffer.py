"""The episodic memory buffer (4.8-4.12, 4.15-4.17)."""

import heapq
from collections.abc import Iterator

import numpy as np

from alcie.memory.replay import stratified


def deletions(stored: int, phase: int) -> int:
    """How many of its samples an earlier domain loses on entering domain `phase`, from 1 (4.15, 4.16)."""
    return stored // phase


class _Shelf:
    """One domain's ids and scores, with quick access to the lowest. Of equal scores, the higher id is lower."""

    def __init__(self) -> None:
        self.scores: dict[int, float] = {}
        self._heap: list[tuple[float, int]] = []

    def put(self, sample: int, score: float) -> None:
        if self.scores.get(sample) == score:
            return
        self.scores[sample] = score
        if 0 < len(self._heap) < 4 * len(self.scores):
            heapq.heappush(self._heap, (score, -sample))
        else:  # Not yet needed, or mostly outdated entries.
            self._heap = []

    def lowest(self) -> tuple[float, int]:
        """The lowest score (4.11) and its id (4.12)."""
        if not self._heap:
            self._heap = [(score, -sample) for sample, score in self.scores.items()]
            heapq.heapify(self._heap)
        while self.scores.get(-self._heap[0][1]) != self._heap[0][0]:
            heapq.heappop(self._heap)
        return self._heap[0][0], -self._heap[0][1]

    def drop_lowest(self) -> None:
        del self.scores[self.lowest()[1]]

    def drop(self, count: int) -> None:
        """Drop many at once, which one sort does faster than the heap."""
        ids = np.fromiter(self.scores, int)
        for sample in ids[np.lexsort((-ids, np.fromiter(self.scores.values(), float)))[:count]].tolist():
            del self.scores[sample]


class Buffer:
    """Sample ids with their scores, by domain. With no capacity it neither replaces nor deletes."""

    def __init__(self, capacity: int | None, balanced: bool = False) -> None:
        self.capacity, self.balanced = capacity, balanced
        self._shelves: dict[str, _Shelf] = {}

    def __len__(self) -> int:
        return sum(len(shelf.scores) for shelf in self._shelves.values())

    def __iter__(self) -> Iterator[tuple[int, str, float]]:
        """Each sample's id, domain and score, in order of domain and id."""
        for domain, shelf in self._shelves.items():
            yield from ((sample, domain, score) for sample, score in sorted(shelf.scores.items()))

    def _shelf(self, domain: str) -> _Shelf:
        if domain not in self._shelves:
            self._shelves[domain] = _Shelf()
        return self._shelves[domain]

    def holds(self, domain: str) -> bool:
        """Whether any of a domain's samples is stored."""
        return domain in self._shelves and bool(self._shelves[domain].scores)

    def enter(self, phase: int) -> None:
        """Make room for domain number `phase`: each earlier domain loses its lowest scores (4.17)."""
        if self.capacity is not None and not self.balanced:
            for shelf in self._shelves.values():
                shelf.drop(deletions(len(shelf.scores), phase))

    def room(self) -> int | None:
        """How many samples of a new domain could be stored; None if there is no limit."""
        if self.capacity is None:
            return None
        room, sizes = self.capacity - len(self), [len(shelf.scores) for shelf in self._shelves.values()]
        while self.balanced and (largest := max(sizes, default=0)) > room + 1:
            sizes[sizes.index(largest)] -= 1
            room += 1
        return room

    def refresh(self, sample: int, domain: str, score: float) -> None:
        """Update a sample's score, if it is stored."""
        if sample in (shelf := self._shelf(domain)).scores:
            shelf.put(sample, score)

    def offer(self, sample: int, domain: str, score: float) -> bool:
        """Store a sample if there is room, or if it beats its own domain's lowest score (4.9, 4.10).

        A balanced buffer first evicts from the largest domain, for as long as that is larger than this one.
        """
        shelf = self._shelf(domain)
        if sample not in shelf.scores and self.capacity is not None and len(self) >= self.capacity:
            largest = max(self._shelves.values(), key=lambda other: len(other.scores))
            if self.balanced and len(largest.scores) > len(shelf.scores) + 1:
                largest.drop_lowest()
            elif shelf.scores and score > shelf.lowest()[0]:
                shelf.drop_lowest()
            else:
                return False
        shelf.put(sample, score)
        return True

    def others(self, current: str) -> list[list[int]]:
        """The ids of each domain but the current one, which is never replayed."""
        return [
            sorted(shelf.scores) for name, shelf in self._shelves.items() if name != current and shelf.scores
        ]

    def sample(self, count: int, rng: np.random.Generator, current: str = "") -> list[int]:
        """So many random ids from each domain but the current one (4.14)."""
        stored = self.others(current)
        return stratified(stored, [count] * len(stored), rng)
