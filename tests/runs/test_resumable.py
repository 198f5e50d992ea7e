import functools
import itertools
import logging
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from pydantic import BaseModel, SecretStr

from batchjobs import BatchResult
from batchjobs.testing import run_job
from tests.support import batch_job


@dataclass
class Base:
    x: int


@dataclass
class Child(Base):
    y: int = 0


class Model(BaseModel):
    at: datetime
    tags: set[str]


class Pair(NamedTuple):
    a: int
    b: bytes


class Colour(Enum):
    RED = 1


class Opaque:
    pass


def process(batch_type, batches, **options):
    seen = []
    work = batch_job(batches, lambda self, batch: seen.append(batch), batch_type=batch_type)
    return run_job(work, **options), seen


@pytest.mark.parametrize(
    ("batch_type", "batch"),
    [
        (Any, {"a": [1, 2.5, None, True, "x\n\0 \u2028"]}),
        (Any, None),
        (Any, 2**70),
        (float, float("inf")),
        (tuple[int, ...], (1, 2)),
        (list[Base], [Base(1)]),
        (Model, Model(at=datetime(2030, 1, 1, tzinfo=UTC), tags={"a", "b"})),
        (Pair, Pair(1, b"\xff")),
        (dict[int, Decimal], {1: Decimal("1.10")}),
        (tuple[UUID, Path, date, Colour], (UUID(int=1), Path("a"), date.min, Colour.RED)),
    ],
)
def test_what_json_can_carry_is_resumable(batch_type, batch):
    info, seen = process(batch_type, [batch])
    assert info.resumable
    assert seen == [batch]
    assert type(seen[0]) is type(batch)


@pytest.mark.parametrize(
    ("batch_type", "batch"),
    [
        (Any, (1, 2)),
        (Any, {1: "a"}),
        (Any, date(2030, 1, 1)),
        (list[int], (1, 2)),
        (list[float], [1]),
        (Base, Child(1, 2)),
        (datetime, datetime(2030, 1, 1, tzinfo=ZoneInfo("Europe/London"))),
        (SecretStr, SecretStr("x")),
        (Opaque, Opaque()),
        ("NoSuchName", Opaque()),
    ],
)
def test_anything_else_is_processed_as_it_is(batch_type, batch):
    info, seen = process(batch_type, [batch])
    assert (info.state, info.resumable) == ("succeeded", False)
    assert repr(seen) == repr([batch])


def test_an_iterator_in_a_batch_is_not_used_up():
    _, seen = process(Any, [{"rows": iter([1, 2])}])
    assert list(seen[0]["rows"]) == [1, 2]


def test_order_holds_when_a_late_batch_cannot_be_stored():
    batches = [*range(2500), Opaque(), 7]
    info, seen = process(Any, batches)
    assert (info.total, seen) == (2502, batches)


def test_a_generator_may_reuse_its_buffer():
    def fetch(self):
        buffer = []
        for number in range(3):
            buffer[:] = [number]
            yield buffer

    assert process(list[int], fetch)[1] == [[0], [1], [2]]


@pytest.mark.parametrize(
    "change",
    [
        lambda self: setattr(self, "rates", 1),
        lambda self: self.cache["deep"].append(1),
        lambda self: setattr(self.box, "x", 2),
    ],
)
def test_state_left_by_fetch_is_noticed(change, caplog):
    def on_start(self):
        self.cache, self.box = {"deep": []}, Base(1)

    info = run_job(batch_job(lambda self: change(self) or [1], on_start=on_start))
    assert (info.state, info.resumable) == ("succeeded", False)
    assert "fetch_all_batches changed self." in caplog.text


def test_bindings_clients_and_cached_properties_are_not_state():
    def on_start(self):
        self.log, self.client = self.bindings["log"], itertools.count()

    def fetch(self):
        self.log.append(next(self.client))
        return [self.limit]

    work = batch_job(fetch, on_start=on_start, limit=functools.cached_property(lambda self: 1))
    assert run_job(work, {"log": []}).resumable


def test_an_explicit_resume_fails_before_the_first_batch():
    info, seen = process(Any, [(1, 2)], settings={"recover": "resume"})
    assert (info.state, seen) == ("failed", [])
    assert "could not resume" in info.reason


def test_the_warning_comes_once(start, caplog):
    scheduler = start(batch_job([Opaque()]))
    for _ in range(2):
        scheduler.run_now("work").wait(10)
    warnings = [r.getMessage() for r in caplog.records if r.levelno == logging.WARNING]
    assert len(warnings) == 1
    assert "BatchProcessActor[list[int]]" in warnings[0]


def test_state_left_in_a_class_attribute_is_noticed():
    assert not run_job(batch_job(lambda self: self.rows.append(1) or [1], rows=[])).resumable


def test_state_left_in_an_object_on_the_class_is_noticed():
    def fetch(self):
        self.cache.rate = 7
        return [1]

    assert not run_job(batch_job(fetch, cache=SimpleNamespace(rate=0))).resumable


def test_a_buffer_may_be_reused_in_a_plan_that_stays_in_memory():
    def fetch(self):
        buffer = []
        for number in (1.5, 2, 3.5):
            buffer[:] = [number]
            yield buffer

    info, seen = process(list[float], fetch)
    assert (info.resumable, seen) == (False, [[1.5], [2], [3.5]])


def test_the_warning_names_the_part_that_json_would_change(caplog):
    run_job(batch_job([[{"row": (1, "a")}]], batch_type=list))
    assert "(a tuple as a list)" in caplog.text


def test_a_dropped_batch_that_json_cannot_carry_is_shown_whole(start):
    rows = [(number, "x" * 100) for number in range(50)]
    scheduler = start(batch_job([rows], lambda self, batch: BatchResult.drop()))
    (dropped,) = scheduler.dropped(scheduler.run_now("work").wait(30).id)
    assert dropped.batch == repr(rows)
