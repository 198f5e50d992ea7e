"""What a run needs from the node that it is on."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from batchjobs.clock import Clock
from batchjobs.jobs.failure import Failure
from batchjobs.model.records import BatchState, Chunk, PlannedBatch, Progress

if TYPE_CHECKING:
    from batchjobs.jobs.live_run import LiveRun


class Ledger(Protocol):
    """Keeps one run's plan and progress. Any method may raise StoreError, and can be repeated.

    A write returns False, having written nothing, if the run is no longer this node's.
    """

    def write(
        self,
        progress: Progress,
        setbacks: Iterable[PlannedBatch] = (),
        cleared: Iterable[int] = (),
        chunk: Chunk | None = None,
        discard: str | None = None,
    ) -> bool: ...

    def chunk_from(self, plan: str, index: int) -> Chunk | None:
        """The chunk that holds batch `index`, or else the next one."""

    def setbacks(self, plan: str, state: BatchState, limit: int) -> Sequence[PlannedBatch]:
        """Those that are due first."""

    def leftovers(self, run_id: str, start: int) -> Sequence[PlannedBatch] | None:
        """The next of what an earlier run dropped or never reached; None if it has no plan."""


class Pending(Protocol):
    """A call that runs elsewhere and can really be cancelled."""

    def result(self) -> Any: ...

    def cancel(self) -> None: ...


class Host(Protocol):
    """The node: its threads, its event loop, and whoever wants to hear of a run."""

    clock: Clock
    bindings: Any

    def spawn(self, work: Callable[[], None]) -> None:
        """Call `work` on a thread of its own."""

    def schedule(self, awaitable: Awaitable[Any]) -> Pending: ...

    def obstacle(self, run: "LiveRun") -> str | None:
        """Why no batch may start just now, such as an overdue lease."""

    def redact(self, text: str) -> str: ...

    def attempt_failed(self, run: "LiveRun", failure: Failure, what: str) -> None: ...

    def not_resumable(self, run: "LiveRun", why: str) -> None: ...

    def deadlines_moved(self, run: "LiveRun") -> None: ...

    def thread_abandoned(self, run: "LiveRun", change: int) -> None:
        """One more (+1) or one fewer (-1) of the job's threads is stuck in user code."""

    def run_ended(self, run: "LiveRun") -> None: ...
