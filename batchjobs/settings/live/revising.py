"""From one snapshot to the next, when layers change. Nothing here raises."""

import dataclasses
from collections.abc import Mapping, Sequence
from types import MappingProxyType

from batchjobs.settings.layers import (
    CALENDARS,
    DEFAULTS,
    FRAMEWORK,
    ROOT,
    Fault,
    Layer,
    Part,
    Report,
)
from batchjobs.settings.merge.calendars import build_calendars, merge_calendars
from batchjobs.settings.merge.framework import revise_framework
from batchjobs.settings.merge.jobs import check_defaults
from batchjobs.settings.merge.merging import Table
from batchjobs.settings.merge.sections import sort_into_sections
from batchjobs.settings.merge.standing import Judge, Standing
from batchjobs.settings.snapshot import Snapshot
from batchjobs.triggers import Calendar


def with_layers(old: Snapshot, local: Sequence[Layer], remote: Sequence[Layer] | None) -> Snapshot:
    """Only the jobs whose parts differ are validated again. `remote` is None until it is read."""
    layers, report = [*local, *(remote or ())], Report()
    known = set(old.layers)
    for layer in layers:
        if layer not in known:
            old._secrets.find_in_layer(layer)
    sections = sort_into_sections(layers, old.jobs, report)
    doubts = _Doubts(report.faults)

    framework, tables = old.framework, dict(old._tables)
    if not doubts.touch(FRAMEWORK, tables[FRAMEWORK].parts, parts := sections[FRAMEWORK]):
        framework, tables[FRAMEWORK] = revise_framework(framework, tables[FRAMEWORK], parts, report)
    calendars = old.calendars
    if not doubts.touch(CALENDARS, tables[CALENDARS].parts, parts := sections[CALENDARS]):
        calendars, tables[CALENDARS] = _revise_calendars(old, parts, report)
    check_defaults(sections[DEFAULTS], (each.job for each in old._standings.values()), report)

    judge = Judge(framework.time_zone, calendars, old._secrets)
    standings, new_calendars = dict(old._standings), calendars != old.calendars
    for key, was in old._standings.items():
        parts = sections[DEFAULTS] + sections[key]
        is_stale = was.held_by or was.is_wary or (new_calendars and _may_use_calendar(was))
        if is_stale or not _same(was.parts, parts):
            in_doubt = doubts.touch(key, was.parts, parts)
            standings[key] = judge.judge(
                was.job, parts, was, in_doubt=in_doubt, is_first=old.awaits_consul
            )
    return dataclasses.replace(
        old,
        framework=framework,
        jobs=MappingProxyType({key: each.config for key, each in standings.items()}),
        calendars=calendars,
        _standings=standings,
        _tables=tables,
        _report=report,
        _local=local,
        _remote=remote,
    )


class _Doubts:
    """Faults in the layers themselves, such as a misspelt root key, which hide what was meant."""

    def __init__(self, faults: Sequence[Fault]) -> None:
        self._sources = {fault.source for fault in faults}
        self._keys = [f"{fault.key.replace('_', '-')}." for fault in faults]

    def touch(self, section: str, before: Sequence[Part], after: Sequence[Part]) -> bool:
        """Whether the section has lost a part to such a fault, or has one inside it."""
        lost = _origins(before) - _origins(after)
        inside = tuple(f"{ROOT}.{name}." for name in {section, *(p.section for p in after)})
        return any(source in self._sources for source, _ in lost) or any(
            key.startswith(inside) for key in self._keys
        )


def _origins(parts: Sequence[Part]) -> set[tuple[str, str]]:
    return {(part.source, part.section) for part in parts if not part.is_unread}


def _revise_calendars(
    old: Snapshot, parts: Sequence[Part], report: Report
) -> tuple[Mapping[str, Calendar], Table]:
    table = old._tables[CALENDARS]
    if not _same(table.parts, parts):
        calendars = build_calendars(new := merge_calendars(parts))
        report.faults += new.faults
        if not new.faults:
            report.notes += new.notes
            return calendars, new
    report.notes += table.notes
    return old.calendars, table


def _may_use_calendar(standing: Standing) -> bool:
    triggers = standing.config.triggers.values()
    return bool(standing.report.faults) or any(trigger.calendar for trigger in triggers)


def _same(before: Sequence[Part], after: Sequence[Part]) -> bool:
    """By their text, as equality takes `true` for 1."""
    return len(before) == len(after) and all(
        (one.source, one.section) == (other.source, other.section)
        and (one.values is other.values or repr(one.values) == repr(other.values))
        for one, other in zip(before, after, strict=True)
    )
