"""A job that kills its process every time runs out of attempts."""

import pytest

from batchjobs import RunState
from tests.processes.programs.jobs import DIED

RETRIES = 1
DEATHS = 2 + 1 + RETRIES
"""Attempts are recorded ahead only after two crashes in a row, as one may be anybody's fault."""


def restart_until_it_survives(serve, **tables):
    lives = []
    while len(lives) <= DEATHS + 1:
        lives.append(serve(**tables))
        if (status := lives[-1].finish()) != DIED:
            assert status == 0, lives[-1].output
            return lives
    return pytest.fail(f"It was still dying after {len(lives)} starts.")


@pytest.mark.parametrize("checkpoint_interval", [0, "1 hour"])
def test_a_deadly_batch_is_dropped_and_the_others_are_done(serve, observer, checkpoint_interval):
    settings = {"die-at": 4, "retries": RETRIES, "checkpoint-interval": checkpoint_interval}
    lives = restart_until_it_survives(serve, count=settings)

    assert len(lives) == DEATHS + 1
    assert {int(n) for life in lives for n in life.said("done")} == set(range(1, 11)) - {4}
    (run,) = observer().runs("count")
    assert (run.state, run.succeeded, run.dropped) == (RunState.FAILED, 9, 1)
    (dropped,) = observer().dropped(run.id)
    assert (dropped.batch, dropped.attempts) == (4, 1 + RETRIES)
    assert "the process died" in dropped.error


@pytest.mark.parametrize(
    ("key", "settings"), [("count", {"die-at": "fetch"}), ("die", {})], ids=["fetch", "function"]
)
def test_a_deadly_start_fails_the_run(serve, observer, key, settings):
    lives = restart_until_it_survives(serve, **{key: {"retries": RETRIES, **settings}})

    assert len(lives) == DEATHS + 1
    (run,) = observer().runs(key)
    assert run.state is RunState.FAILED
    assert "the process died" in run.reason
