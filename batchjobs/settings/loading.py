"""Read, sort, merge and validate."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping, Sequence
from types import MappingProxyType

from batchjobs.errors import SettingsError
from batchjobs.settings.jobs import Declared, JobConfig, job_shape, merge_job, validate_job
from batchjobs.settings.layers import DEFAULTS, FRAMEWORK, RESERVED, ROOT, Fault, Part, Report
from batchjobs.settings.masking import Secrets
from batchjobs.settings.merging import Table, unknown_key
from batchjobs.settings.models import FrameworkSettings, JobSettings
from batchjobs.settings.sections import sort_into_sections
from batchjobs.settings.shapes import shape_of
from batchjobs.settings.snapshot import Snapshot
from batchjobs.settings.sources import SettingsSource, read_layers
from batchjobs.triggers.validation import normal_key

_NEVER_SECRET = JobSettings.model_fields.keys() - {"data"}


def load_settings(
    name: str,
    declared: Sequence[Declared],
    sources: SettingsSource | None = None,
    *,
    ambient: bool = True,
) -> Snapshot:
    """The settings of the application `name`, or one `SettingsError` that lists every fault.

    `sources` take the place of the folder `settings/`. With `ambient=False`, neither that
    folder nor the environment is read.
    """
    report, secrets = Report(), Secrets()
    layers = read_layers(sources, report, ambient=ambient)
    for layer in layers:
        secrets.find_in_layer(layer)
    jobs = _by_key(declared, report)
    sections = sort_into_sections(layers, jobs, report)
    _check_defaults(sections[DEFAULTS], declared, report)

    table = Table(FRAMEWORK, shape_of(FrameworkSettings), sections[FRAMEWORK])
    framework = table.validate(FrameworkSettings, {"application_name": name, **table.values})
    report.faults += table.faults
    # Only the password in `store` is secret: messages about the store must be able to name it.
    secrets.find(framework.store_url if framework else None)

    tables = {FRAMEWORK: table}
    zone = framework.time_zone if framework else "UTC"
    configs = _configure(jobs, sections, zone, tables, report, secrets)
    assert framework is not None
    notes = _lines(report.notes, secrets)
    return Snapshot(framework, MappingProxyType(configs), notes, tables, secrets, layers)


def with_jobs(
    snapshot: Snapshot, declared: Sequence[Declared], without: Collection[str] = ()
) -> Snapshot:
    """The same layers, with jobs added, replaced or (by normal key) taken out."""
    report, configs, tables = Report(), dict(snapshot.jobs), dict(snapshot._tables)
    for key in without:
        configs.pop(key, None)
        tables.pop(key, None)
    if declared:
        jobs = _by_key(declared, report)
        sections = sort_into_sections(snapshot._layers, jobs, Report())
        zone = snapshot.framework.time_zone
        configs |= _configure(jobs, sections, zone, tables, report, snapshot._secrets)
    return dataclasses.replace(snapshot, jobs=MappingProxyType(configs), _tables=tables)


def _configure(
    jobs: Mapping[str, Declared],
    sections: Mapping[str, list[Part]],
    zone: str,
    tables: dict[str, Table],
    report: Report,
    secrets: Secrets,
) -> dict[str, JobConfig]:
    """Raises SettingsError with every fault in `report`, earlier ones too."""
    configs: dict[str, JobConfig] = {}
    for key, job in jobs.items():
        table = tables[key] = merge_job(job, sections[DEFAULTS] + sections[key])
        if config := validate_job(job, table, zone):
            configs[key] = config
        report.faults += table.faults
        _find_secrets(job, table, config, secrets)
    if report.faults:
        lines = _lines(report.faults, secrets)
        heading = "A setting is wrong:" if len(lines) == 1 else f"{len(lines)} settings are wrong:"
        raise SettingsError("\n  ".join([heading, *lines]))
    return configs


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
    return jobs


def _check_defaults(parts: Sequence[Part], declared: Sequence[Declared], report: Report) -> None:
    """A default needs at least one job that has such a setting."""
    shape = job_shape(JobSettings, *{job.model for job in declared})
    for part in parts:
        for key in map(str, part.values):
            if normal_key(key) not in shape.entries:
                path = f"{ROOT}.{DEFAULTS}.{key}"
                report.fault(part.source, path, unknown_key(key, shape, shape))


def _find_secrets(job: Declared, table: Table, config: JobConfig | None, secrets: Secrets) -> None:
    """Those that no layer shows: secret by a field's type, or given in the job's code."""
    for value in table.secrets:
        secrets.find(value, is_secret=True)
    if job.settings:
        secrets.find(job.settings)
    for trigger in config.triggers.values() if config else ():
        secrets.find(trigger.data or None)
    if config:
        fields = vars(config.settings)
        for name in fields.keys() - _NEVER_SECRET:
            secrets.find({name: fields[name]} if fields[name] else None)


def _lines(faults: Iterable[Fault], secrets: Secrets) -> tuple[str, ...]:
    """One line for each value: a bad default is found again for every job."""
    first: dict[tuple[str, str], Fault] = {}
    for fault in faults:
        first.setdefault((fault.source, fault.key or fault.message), fault)
    return tuple(str(f._replace(message=secrets.redact(f.message))) for f in first.values())
