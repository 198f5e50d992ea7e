"""A job's actor is a pykka actor."""

import asyncio
import contextvars
import threading

import pykka
import pytest

from batchjobs import current_run
from batchjobs.testing import run_job
from tests.support import batch_job, eventually, fail

tenant = contextvars.ContextVar("tenant", default=None)


@pytest.fixture
def paused(start, clock):
    """Start a run of three batches, and return its actor in the pause after the first."""

    def paused(process=None, **members):
        work = batch_job(range(3), process, **members)
        scheduler = start(work, batch_interval="1 minute")
        handle = scheduler.run_now(work)
        clock.advance()
        (ref,) = pykka.ActorRegistry.get_by_class(work)
        return ref, handle

    return paused


def test_it_answers_while_it_waits_on_the_thread_of_its_hooks(paused, clock):
    seen = []

    def on_receive(self, message):
        seen.append((message, threading.current_thread(), current_run().key))
        return message * 2

    ref, handle = paused(
        lambda self, batch: seen.append((self.factor, threading.current_thread(), "work")),
        on_receive=on_receive,
        factor=1,
        triple=lambda self, n: n * 3,
    )
    ref.tell(5)
    assert ref.ask(21, timeout=10) == 42
    proxy = ref.proxy()
    proxy.factor = 7
    assert (proxy.factor.get(timeout=10), proxy.triple(n=2).get(timeout=10)) == (7, 6)
    clock.advance("2 minutes")
    assert handle.wait(10).state == "succeeded"
    assert seen == [(value, *seen[0][1:]) for value in (1, 5, 21, 7, 7)]
    assert pykka.ActorRegistry.get_by_class(ref.actor_class) == []
    with pytest.raises(pykka.ActorDeadError):
        ref.ask(1, timeout=10)


def test_a_message_is_answered_between_two_batches_and_never_during_one():
    log = []

    def process(self, batch):
        self.actor_ref.tell(f"told {batch}")
        log.append(batch)

    run_job(batch_job(range(2), process, on_receive=lambda self, message: log.append(message)))
    assert log == [0, "told 0", 1, "told 1"]


def test_an_async_handler_is_awaited(paused):
    async def on_receive(self, message):
        return await asyncio.sleep(0, message)

    assert paused(on_receive=on_receive)[0].ask("echo", timeout=10) == "echo"


@pytest.mark.parametrize(("error", "heard"), [(KeyError(), KeyError), (SystemExit(), RuntimeError)])
def test_an_error_goes_to_whoever_asked(paused, error, heard):
    ref, _ = paused(on_receive=lambda self, message: fail(error))
    with pytest.raises(heard):
        ref.ask(None, timeout=10)
    assert ref.is_alive()


@pytest.mark.parametrize(
    ("end", "told"), [(lambda ref: ref.stop(timeout=10), "stop"), (lambda ref: ref.tell(0), "fail")]
)
def test_a_fresh_actor_goes_on_after_one_that_was_stopped(paused, clock, end, told):
    log = []
    ref, handle = paused(
        lambda self, batch: log.append(batch),
        on_start=lambda self: log.append("start"),
        on_stop=lambda self: log.append("stop"),
        on_failure=lambda self, *error: log.append("fail"),
        on_receive=lambda self, message: 1 / message,
    )
    end(ref)
    clock.advance("2 minutes")
    assert handle.wait(10).state == "succeeded"
    assert log == ["start", 0, told, "start", 1, 2, "stop"]


def test_no_actor_goes_on_without_what_the_fetch_left(start, clock):
    def fetch(self):
        self.rate = 2
        return range(3)

    work = batch_job(fetch, lambda self, batch: self.stop())
    info = start(work).run_now(work).wait(10)
    assert (info.state, info.succeeded) == ("failed", 1)
    assert "a fresh actor would lack" in info.reason


def test_pykkas_log_gets_no_secret(paused, caplog, clock):
    ref, _ = paused(on_receive=lambda self, message: fail(OSError(f"https://a:{message}@b/")))
    ref.tell("hush" * 2)
    clock.advance()
    assert "a:***@b" in caplog.text and "hushhush" not in caplog.text


@pytest.mark.parametrize("sets", ["sync", "async", "fetch"])
def test_an_actor_has_one_context(sets):
    seen = []

    def set_it(self):
        self.token = tenant.set("acme")

    async def set_it_async(self):
        set_it(self)

    async def fetch(self):
        if sets == "fetch":
            tenant.set("acme")
        yield 1

    async def commit(self, batch, result):
        seen.append(tenant.get())

    hooks = {"on_stop": lambda self: tenant.reset(self.token)} if sets != "fetch" else {}
    hooks |= {"sync": {"on_start": set_it}, "async": {"on_start": set_it_async}}.get(sets, {})
    work = batch_job(fetch, lambda self, b: seen.append(tenant.get()), commit_batch=commit, **hooks)
    run_job(work, raise_errors=True)
    assert (seen, tenant.get()) == (["acme", "acme"], None)


def test_it_can_still_be_started_as_any_pykka_actor():
    ref = batch_job([], on_receive=lambda self, message: message + 1).start()
    assert (ref.ask(1, timeout=10), ref.stop(timeout=10)) == (2, True)


def test_a_stop_does_not_part_a_batch_from_its_commit():
    log = []
    work = batch_job(
        range(2),
        lambda self, batch: log.append(batch) or (self.actor_ref.stop(block=False) and None),
        commit_batch=lambda self, batch, result: log.append("commit"),
        on_stop=lambda self: log.append("stop"),
    )
    assert run_job(work).state == "succeeded"
    assert log == [0, "commit", "stop", 1, "commit", "stop"]


def test_an_actor_that_keeps_telling_itself_starves_no_batch():
    def tick(self, _):
        self.actor_ref.tell("tick")

    assert run_job(batch_job(range(3), tick, on_receive=tick)).succeeded == 3


def test_a_stop_during_on_stop_does_not_repeat_it():
    stops = []
    run_job(batch_job([1], on_stop=lambda self: stops.append(self.stop())))
    assert len(stops) == 1


def test_an_actor_that_always_stops_as_it_starts_fails_the_run():
    info = run_job(batch_job([1], on_start=lambda self: self.stop()))
    assert "stopped as soon as it had started" in info.reason


def test_a_fetch_starts_again_if_its_actor_is_stopped(start, clock):
    def fetch(self):
        for n in range(5):
            if self.closed:
                return
            if n == 2 and not self.bindings:
                self.bindings.append(scheduler.pause_job(work))
                eventually(lambda: scheduler._node.live.all()[0].state.hold)
                self.stop()
            yield n

    work = batch_job(fetch, closed=False, on_stop=lambda self: setattr(self, "closed", True))
    scheduler = start(work, bindings=(paused := []))
    handle = scheduler.run_now(work)
    eventually(lambda: paused and not pykka.ActorRegistry.get_by_class(work))
    scheduler.resume_job(work)
    assert handle.wait(30).total == 5


def test_what_a_second_fetch_leaves_on_a_fresh_actor_is_noticed():
    def fetch(self):
        if self.run.attempt == 1:
            self.stop()
            raise OSError
        self.prices = {"a": 1}
        return [1]

    assert not run_job(batch_job(fetch), raise_errors=True).resumable
