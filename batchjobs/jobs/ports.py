"""What a run needs from the node that it is on."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from batchjobs.clock import Clock
from batchjobs.errors import JobError
from batchjobs.model.failure import Failure
from batchjobs.model.plans import BatchState, Chunk, PlannedBatch, Progress

if TYPE_CHECKING:
    from batchjobs.jobs.guest import Invitation, Request
    from batchjobs.jobs.live_run import LiveRun


THREADS_HANG = "too many of its threads hang"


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


class UnsendableError(JobError):
    """A job, its bindings or a batch cannot be sent to another process."""


class UnreachableError(Exception):
    """The executor lost a call through no fault of the job's. It is made again, at no cost."""


class WorkerLostError(UnreachableError):
    """The worker went away during a call. Only if that keeps happening is the call to blame."""


class Channel(Protocol):
    """The way to one actor in another process. Only one call is in flight at a time."""

    @property
    def is_open(self) -> bool:
        """False once the actor is lost."""

    def call(self, request: "Request", should_stop: Callable[[], bool]) -> Pending:
        """The result is a Reply. While it waits, it passes `should_stop` on to the actor."""

    def close(self) -> None: ...


class Executor(Protocol):
    """A place other than this process for actors to run in."""

    @property
    def trouble(self) -> str | None:
        """An obstacle that is a fault, for `health()`."""

    def check(self, key: str, job: Any, settings: Any, batches: Iterable[Any] = ()) -> None:
        """Raise UnsendableError if any of these, or the bindings, could not be sent."""

    def obstacle(self) -> str | None:
        """Why no call can be made just now. It must not block."""

    def open(self, invitation: "Invitation") -> Channel:
        """It must not block or raise: the work is left to the first call."""

    def tidy(self) -> None:
        """Let go of what has long been idle."""

    def close(self) -> None: ...


class Host(Protocol):
    """The node: its threads, its event loop, and whoever wants to hear of a run."""

    clock: Clock
    bindings: Any

    def spawn(self, work: Callable[[], None]) -> None:
        """Call `work` on a thread of its own."""

    def schedule(self, awaitable: Awaitable[Any]) -> Pending: ...

    def executor(self, run: "LiveRun") -> Executor: ...

    def obstacle(self, run: "LiveRun") -> str | None:
        """Why no batch may start just now, such as an overdue lease."""

    def redact(self, text: str) -> str: ...

    def attempt_failed(self, run: "LiveRun", failure: Failure, what: str) -> None: ...

    def not_resumable(self, run: "LiveRun", why: str) -> None: ...

    def warn_once(self, run: "LiveRun", text: str) -> None: ...

    def deadlines_moved(self, run: "LiveRun") -> None: ...

    def thread_abandoned(self, run: "LiveRun", change: int) -> None:
        """One more (+1) or one fewer (-1) of the job's threads is stuck in user code."""

    def run_ended(self, run: "LiveRun") -> None: ...
