"""One actor's thread in a run: it calls user code, waits, and writes to the store."""

import contextlib
import contextvars
import inspect
import math
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from batchjobs.clock import Uptime
from batchjobs.errors import StoreError
from batchjobs.forks import ChildEndsHere
from batchjobs.jobs import context, lifecycle
from batchjobs.jobs.journal import LeaseLostError
from batchjobs.jobs.ports import THREADS_HANG, Pending
from batchjobs.jobs.remote import RemoteActor
from batchjobs.model.failure import Failure
from batchjobs.model.info import Activity, RunState
from batchjobs.model.plans import PlannedBatch
from batchjobs.model.reasons import LEASE_LOST, SHUTDOWN, Halt, Stop
from batchjobs.model.records import RunRecord

if TYPE_CHECKING:
    from batchjobs.jobs.live_run import LiveRun

T = TypeVar("T")

_OBSTACLE_POLL = 0.05
_MOST_COUNTS = 10_000
_MAX_STORE_BACKOFF = 1.0
_MAX = sys.float_info.max


def added(total: float, n: float) -> float:
    """Infinite once it is past what a float holds, for whole numbers too."""
    return total + n if max(abs(n), abs(total)) <= _MAX and abs(total + n) <= _MAX else math.inf


@dataclass(slots=True, eq=False)
class Call:
    """A call into user code that has not returned."""

    hook: str
    started: Uptime
    pending: Pending | None = None
    overrun: Failure | None = None
    """Set once it has timed out."""


class Worker:
    def __init__(self, run: "LiveRun") -> None:
        self.run = run
        self.signal = run.host.clock.signal()
        self.actor: Any = None
        self.remote = None if run.executor == "thread" else RemoteActor(self)
        self.batch: PlannedBatch | None = None
        self.attempt = 1
        self.processed_at: Uptime | None = None
        self.call_in_flight: Call | None = None
        self.waiting: str | None = None
        self.overrun: Failure | None = None
        """The timeout of the worker that this one replaces, yet to be dealt with."""
        self.saw_stop = False
        self.abandoned = False
        self.retired = False
        self.in_loop = False
        """Whether it counts towards the run's concurrency."""
        self._clock = run.host.clock
        self._counts: dict[str, float] = {}

    def start(self) -> None:
        try:
            # An empty context, so that nothing passes from one run to the next on a reused thread.
            self.run.host.spawn(lambda: contextvars.Context().run(lifecycle.live, self))
        except RuntimeError as error:  # the machine has no thread to give
            self.run.request_stop(Stop(RunState.FAILED, f"its actor could not start: {error}"))
            self.signal.close()
            self.run.leave(self)

    def enter(self) -> context.RunContext:
        view = context.RunContext(self)
        context.current.set(view)
        return view

    def activity(self) -> Activity:
        call, batch = self.call_in_flight, self.batch
        return Activity(
            run_id=self.run.record.id,
            doing=call.hook if call else self.waiting or "recording",
            batch_id=self.batch_id if batch else None,
            attempt=self.attempt,
        )

    # Calling user code

    def hook(self, name: str, *args: Any) -> Any:
        """Call a hook wherever the run's executor puts its actors."""
        return self.remote.hook(name, args) if self.remote else self.local_hook(name, *args)

    def local_hook(self, name: str, *args: Any) -> Any:
        self.actor.settings = self.run.settings
        return self.call(name, getattr(self.actor, name), *args)

    def call(self, hook: str, function: Callable[..., Any], *args: Any) -> Any:
        """Call user code of either kind. Returns its value, or a Failure whatever it raised."""
        self.saw_stop = False
        call = self.call_in_flight = self.signal.call = Call(hook, self._clock.uptime())
        try:
            with ChildEndsHere():
                outcome = function(*args)
            if outcome is not None and inspect.isawaitable(outcome):
                outcome = self.await_(outcome)
        except Halt:
            raise
        except BaseException as error:
            outcome = Failure.of(hook, error, self.run.redact)
        finally:
            self._leave_user_code()
        if self._counts:
            self._hand_in_counts()
        try:
            return call.overrun or outcome
        finally:
            del outcome  # an error holds this frame, and the batch must not wait for the collector

    def await_(self, awaitable: Any) -> Any:
        return self.wait_for(self.run.host.schedule(awaitable))

    def wait_for(self, pending: Pending) -> Any:
        assert self.call_in_flight is not None
        self.call_in_flight.pending = pending
        if self.abandoned:
            pending.cancel()
        return pending.result()

    @contextlib.contextmanager
    def outside_user_code(self) -> Iterator[None]:
        """Do our own work in the middle of a call; the time does not count against its timeout."""
        call, left_at = self.call_in_flight, self._clock.uptime()
        assert call is not None
        self._leave_user_code()
        try:
            yield
        finally:
            call.started += self._clock.uptime() - left_at
            self.call_in_flight = self.signal.call = call
            self.run.host.deadlines_moved(self.run)

    def _leave_user_code(self) -> None:
        with self.run.lock:
            self.call_in_flight = self.signal.call = None
            if self.abandoned:
                raise Halt

    def take_overrun(self) -> Failure | None:
        overrun, self.overrun = self.overrun, None
        return overrun

    def expire(self, call: Call, why: str) -> None:
        """Time a call out. What can be cancelled is; at a second try, or else, it is abandoned."""
        first_try = call.overrun is None
        call.overrun = call.overrun or Failure.of(call.hook, TimeoutError(why), str)
        if call.pending is not None and first_try:
            call.started = self._clock.uptime()
            call.pending.cancel()
            return
        heir = Worker(self.run)
        heir.in_loop = self.in_loop
        heir.batch, heir.overrun, heir.processed_at = self.batch, call.overrun, self.processed_at
        if self.abandon(call, heir):
            heir.start()
        else:
            heir.signal.close()

    def abandon(self, call: Call | None = None, heir: "Worker | None" = None) -> bool:
        """Give this thread up, unless it has left `call`. Whatever it does later is ignored."""
        with self.run.lock:
            if self not in self.run.workers or (call and call is not self.call_in_flight):
                return False
            self.abandoned = True
            self.run.workers.remove(self)
            if heir is not None:
                self.run.workers.append(heir)
            in_flight = self.call_in_flight
        self.run.host.thread_abandoned(self.run, +1)
        if in_flight is not None and in_flight.pending is not None:
            in_flight.pending.cancel()
        self.signal.set()
        self.signal.close()
        return True

    # What user code asks for

    @property
    def record(self) -> RunRecord:
        return self.run.record

    @property
    def data(self) -> Mapping[str, Any]:
        return self.run.data

    @property
    def batch_id(self) -> str:
        batch, plan = self.batch, self.run.plan
        return plan.ids_in_memory.get(batch.index, batch.id) if batch and plan else self.record.id

    def should_stop(self) -> bool:
        call = self.call_in_flight
        closing = self.retired and self.run.stop is SHUTDOWN  # there will be no second chance
        return (self.run.stopping and not closing) or self.abandoned or bool(call and call.overrun)

    def notice_stop(self) -> bool:
        stopping = self.should_stop()
        self.saw_stop = self.saw_stop or stopping
        return stopping

    def count(self, name: str, n: float) -> None:
        self._counts[name] = added(self._counts.get(name, 0), n)
        self.run.note_progress()

    def redact(self, text: str) -> str:
        return self.run.redact(text)

    def sleep(self, delay: timedelta) -> None:
        until = self._clock.uptime() + delay
        while self._clock.uptime() < until and not self.notice_stop():
            self.signal.wait(until)

    def _hand_in_counts(self) -> None:
        """Only after a call, so that a batch that a crash cuts short is not counted twice."""
        journal, counts, self._counts = self.run.journal, self._counts, {}
        with journal.lock:
            totals = dict(journal.progress.counts)
            for name, n in counts.items():
                totals[name] = added(totals.get(name, 0), n)
            if len(totals) > _MOST_COUNTS:
                self.run.fail(f"count() was given more than {_MOST_COUNTS:,} different names")
            elif huge := [name for name in counts if not math.isfinite(totals[name])]:
                self.run.fail(f"the total of count({huge[0]!r}) is too large for a float")
            else:
                journal.progress.counts = totals

    # Waiting and writing

    def proceed(self, ready_at: Callable[[], Uptime | None] = lambda: None) -> None:
        """Return once the next call may start, or raise Halt.

        `ready_at` gives the time to wait for, asked anew at each wake-up, or None to go ahead.
        """
        run = self.run
        while True:
            if run.stopping or self.abandoned:
                raise Halt
            obstacle, hold_until = run.host.obstacle(run), run.journal.progress.hold_until
            if run.hold or obstacle:
                if run.stop is SHUTDOWN:
                    raise Halt
                run.turnstile.leave(self.signal)
                # Threads that hang are the job's own doing, so `run-timeout` keeps counting.
                on_hold = bool(run.hold) or obstacle is not THREADS_HANG
                self._pause(None, on_hold=on_hold, poll=_OBSTACLE_POLL if obstacle else None)
            elif hold_until and hold_until > run.steady_now():
                run.turnstile.leave(self.signal)
                self._pause(run.uptime_at(hold_until), on_hold=True)
            elif (until := ready_at()) is None:
                return
            else:
                self._pause(until, on_hold=False)

    def _pause(self, until: Uptime | None, *, on_hold: bool, poll: float | None = None) -> None:
        if self.run.journal.dirty:
            # The write may use up a wake-up, so the caller looks again before it sleeps.
            return self.persist(self.run.journal.flush)
        self.waiting = "on hold" if on_hold else "pausing"
        if on_hold:
            self.run.count_hold(+1)
        self.signal.wait(until, poll=poll)
        if on_hold:
            self.run.count_hold(-1)
        self.waiting = None
        return None

    def persist(self, step: Callable[..., T], *args: Any) -> T:
        """Take a step that uses the store, as often as it takes."""
        backoff = 0.01
        while not self.abandoned and self.run.stop is not LEASE_LOST:
            try:
                return step(*args)
            except LeaseLostError:
                self.run.request_stop(LEASE_LOST)
            except StoreError:
                self.signal.wait(poll=backoff)
                backoff = min(backoff * 2, _MAX_STORE_BACKOFF)
        raise Halt

    def write_ahead(self) -> None:
        """Record the attempt that is about to be made. The write may outlast the lease."""
        self.persist(self.run.journal.write)
        if self.run.host.obstacle(self.run) or self.run.stop is LEASE_LOST:
            self.proceed()

    def fail_run(self, reason: str, traceback: str | None = None) -> NoReturn:
        self.run.fail(reason, traceback)
        raise Halt
