"""A priority queue in which each job stands at most once."""

import heapq
from typing import Any, Generic, TypeVar

Rank = TypeVar("Rank", bound=tuple[Any, ...])


class Agenda(Generic[Rank]):
    def __init__(self) -> None:
        self._ranks: dict[str, Rank] = {}
        self._heap: list[tuple[Rank, str]] = []  # holds outdated entries too

    def put(self, job: str, rank: Rank | None) -> None:
        """Move the job, or with None take it off."""
        if rank is None:
            self._ranks.pop(job, None)
        elif self._ranks.get(job) != rank:
            self._ranks[job] = rank
            heapq.heappush(self._heap, (rank, job))
            if len(self._heap) > 2 * len(self._ranks) + 100:
                self._heap = sorted((rank, job) for job, rank in self._ranks.items())

    def rank(self, job: str) -> Rank | None:
        return self._ranks.get(job)

    def first(self) -> Rank | None:
        while self._heap and self._ranks.get(self._heap[0][1]) != self._heap[0][0]:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else None

    def pop(self) -> str:
        """The job that `first` has just spoken of."""
        _, job = heapq.heappop(self._heap)
        del self._ranks[job]
        return job
