"""Two nodes on one store, each with a settings file of its own."""

from pathlib import Path

import pytest

from batchjobs import Interval
from tests.support import minutes, recorder


@pytest.fixture
def switch_off(clock):
    def switch_off(*names):
        for name in "ab":
            text = f"scheduledjobs.tick.do-process = {str(name not in names).lower()}"
            Path(f"{name}.toml").write_text(text)
        clock.advance("1s")

    return switch_off


@pytest.fixture
def pair(start, store_url, switch_off):
    def pair(**settings):
        switch_off()
        nodes, slots = {}, {"a": [], "b": []}
        for name in slots:
            trigger = Interval("1m", anchor_time="00:01", misfire="fire-all")
            sources = [{"settings": {"store": store_url}}, f"{name}.toml"]
            job = recorder(slots[name], trigger, **settings)
            nodes[name] = start(job, init={"settings": sources})
        return nodes, slots

    return pair


@pytest.mark.parametrize("run_on", ["one", "all"])
def test_a_switch_stops_the_job_on_the_node_that_reads_it(pair, switch_off, clock, run_on):
    _, slots = pair(run_on=run_on)
    for name in "ab":
        switch_off(name)
        clock.advance("2m")
    assert (minutes(slots["a"]), minutes(slots["b"])) == ([3, 4], [1, 2])


def test_slots_are_skipped_for_good_when_all_switch_off_together(pair, switch_off, clock):
    nodes, slots = pair()
    switch_off("a", "b")
    clock.advance("3m")
    assert {run.reason for run in nodes["a"].runs("tick")} == {"do-process is false"}
    switch_off()
    clock.advance("1m")
    assert minutes(slots["a"] + slots["b"]) == [4]


def test_slots_are_skipped_once_the_node_that_ran_them_has_left(pair, switch_off, clock):
    nodes, slots = pair()
    switch_off("a")
    nodes["b"].shutdown()
    clock.advance("3m")
    switch_off()
    clock.advance("1m")
    assert minutes(slots["a"]) == [4]
