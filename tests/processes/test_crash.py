"""A process is killed in the middle of a run, and another is started."""

import signal

import pytest

from batchjobs import RunState
from tests.processes.programs.jobs import DIED


def numbers(first, last):
    return [str(number) for number in range(first, last + 1)]


def killed_in_batch_4(serve, **settings):
    process = serve(count={"pause-at": 4, **settings})
    process.expect("paused")
    process.kill()
    return process


@pytest.mark.parametrize(
    "settings",
    [{"seconds-each": 0.01}, {"checkpoint-interval": 0}],
    ids=["batches longer than the checkpoint interval", "a checkpoint for each batch"],
)
def test_a_restart_repeats_only_the_batch_in_flight(serve, observer, settings):
    first = killed_in_batch_4(serve, **settings)
    second = serve(count=settings)

    assert second.finish() == 0
    assert first.said("done") == numbers(1, 3)
    assert second.said("done") == numbers(4, 10)
    assert not second.said("fetch")
    (run,) = observer().runs("count")
    assert (run.state, run.succeeded, run.total) == (RunState.SUCCEEDED, 10, 10)


def test_a_resumed_run_that_dies_at_once_keeps_its_place(serve):
    first = serve(count={"total": 1000, "await-stop-at": 499})
    first.expect("awaiting a stop")
    first.send(signal.SIGTERM)
    assert first.finish() == 0

    for _ in range(2):  # the second death in a row changes how attempts are recorded
        doomed = serve(count={"die-at": 500})
        assert doomed.finish() == DIED
        assert doomed.said("start") == ["500"]

    last = serve(count={})
    assert last.finish() == 0
    assert last.said("done") == numbers(500, 1000)


def test_recover_restart_begins_again_from_fetch(serve, observer):
    killed_in_batch_4(serve, recover="restart", checkpoint_interval=0)
    second = serve(count={"recover": "restart", "total": 6})

    assert second.finish() == 0
    assert second.said("done") == numbers(1, 6)
    (run,) = observer().runs("count")
    assert (run.state, run.succeeded, run.total) == (RunState.SUCCEEDED, 6, 6)


def test_recover_no_fails_the_run(serve, observer):
    killed_in_batch_4(serve, recover="no", checkpoint_interval=0)
    second = serve(count={"recover": "no"})

    assert second.finish() == 0
    assert not second.said("fetch") + second.said("start")
    (run,) = observer().runs("count")
    assert (run.state, run.succeeded) == (RunState.FAILED, 3)
    assert 'recover is "no"' in run.reason
