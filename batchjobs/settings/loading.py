"""Read, sort, merge and validate."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from types import MappingProxyType

from batchjobs.common.wording import normal_key
from batchjobs.errors import SettingsError
from batchjobs.settings.layers import (
    CALENDARS,
    DEFAULTS,
    FRAMEWORK,
    RESERVED,
    ROOT,
    Part,
    Report,
)
from batchjobs.settings.masking import Secrets
from batchjobs.settings.merge.calendars import build_calendars, merge_calendars
from batchjobs.settings.merge.framework import build_framework
from batchjobs.settings.merge.jobs import Declared, check_defaults
from batchjobs.settings.merge.sections import sort_into_sections
from batchjobs.settings.merge.standing import Judge, Standing
from batchjobs.settings.snapshot import Snapshot, as_lines
from batchjobs.settings.sources.local import SettingsSource, Sources


def load_settings(
    name: str,
    declared: Sequence[Declared],
    sources: SettingsSource | None = None,
    *,
    ambient: bool = True,
    has_code: bool = True,
) -> Snapshot:
    """The settings of the application `name`, or one `SettingsError` that lists every fault.

    `sources` take the place of the folder `settings/`. With `ambient=False`, neither that
    folder nor the environment is read. Consul never is: see `with_consul` and `Feeds`.
    Without the jobs' code, `defaults` cannot be judged, as it may hold their own keys.
    """
    report, secrets = Report(), Secrets()
    origins = Sources(sources, report, ambient=ambient)
    layers = origins.read()
    for layer in layers:
        secrets.find_in_layer(layer)
    jobs = _by_key(declared, report)
    sections = sort_into_sections(layers, jobs, report)
    if has_code:
        check_defaults(sections[DEFAULTS], declared, report)

    framework, table = build_framework(name, sections[FRAMEWORK])
    # Only the password in `store` is secret: messages about the store must be able to name it.
    secrets.find(framework.store_url if framework else None)
    tables = {FRAMEWORK: table, CALENDARS: merge_calendars(sections[CALENDARS])}
    calendars = build_calendars(tables[CALENDARS])
    report.faults += table.faults + tables[CALENDARS].faults

    judge = Judge(framework.time_zone if framework else "UTC", calendars, secrets)
    has_consul = bool(framework and framework.watched_paths)
    standings = _admit(jobs, sections, judge, report, has_consul=has_consul)
    assert framework is not None
    configs = MappingProxyType({key: each.config for key, each in standings.items()})
    remote = None if has_consul else ()
    return Snapshot(
        framework, configs, calendars, standings, tables, report, secrets, origins, layers, remote
    )


def with_jobs(
    snapshot: Snapshot, declared: Sequence[Declared], without: Collection[str] = ()
) -> Snapshot:
    """The same layers, with jobs added, replaced or (by normal key) taken out."""
    report, configs, standings = Report(), snapshot.jobs.copy(), dict(snapshot._standings)
    for key in without:
        configs.pop(key, None)
        standings.pop(key, None)
    if declared:
        jobs, framework = _by_key(declared, report), snapshot.framework
        sections = sort_into_sections(snapshot.layers, jobs, Report())
        judge = Judge(framework.time_zone, snapshot.calendars, snapshot._secrets)
        new = _admit(jobs, sections, judge, report, has_consul=bool(framework.watched_paths))
        standings |= new
        configs |= {key: each.config for key, each in new.items()}
    return dataclasses.replace(snapshot, jobs=MappingProxyType(configs), _standings=standings)


def _admit(
    jobs: Mapping[str, Declared],
    sections: Mapping[str, tuple[Part, ...]],
    judge: Judge,
    report: Report,
    *,
    has_consul: bool,
) -> dict[str, Standing]:
    """Raises SettingsError with every fault in `report`, earlier ones too."""
    standings = {}
    for key, job in jobs.items():
        standing = standings[key] = judge.admit(job, sections[DEFAULTS] + sections[key])
        if standing.good is None and not (has_consul and standing.only_lacks_values):
            report.faults += standing.report.faults
    if report.faults:
        lines = as_lines(report.faults, judge.secrets)
        heading = "A setting is wrong:" if len(lines) == 1 else f"{len(lines)} settings are wrong:"
        raise SettingsError("\n  ".join([heading, *lines]))
    return standings


def _by_key(declared: Sequence[Declared], report: Report) -> dict[str, Declared]:
    jobs: dict[str, Declared] = {}
    for job in declared:
        key = normal_key(job.key)
        if key in RESERVED:
            report.fault("", f"{ROOT}.{key}", "is reserved; give the job another key")
        elif key in jobs:
            report.fault("", f"{ROOT}.{key}", "is the key of two jobs; give one another key")
        else:
            jobs[key] = job
        for note in job.notes:
            report.note("", "", note)
    return jobs
