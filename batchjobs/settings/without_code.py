"""The settings as far as they can be known without the jobs' code."""

import dataclasses
from types import MappingProxyType

from batchjobs.settings.layers import DEFAULTS, Report
from batchjobs.settings.live.settings_watch import with_consul
from batchjobs.settings.loading import load_settings
from batchjobs.settings.merge.job_state import JobValidator
from batchjobs.settings.merge.jobs import Declared
from batchjobs.settings.merge.sections import sort_into_sections
from batchjobs.settings.models import JobSettings
from batchjobs.settings.snapshot import Snapshot
from batchjobs.settings.sources.local import SettingsSource


def load_without_code(sources: SettingsSource | None) -> Snapshot:
    """Each table stands in for a job, unless it makes no sense without that job's code.

    A job's own keys are left out: only their types could say which of them are secrets.
    """
    snapshot = with_consul(load_settings("unnamed", [], sources, has_code=False))
    keys = sorted(snapshot.report.unknown_jobs)
    sections = sort_into_sections(snapshot.layers, keys, Report())
    validator = JobValidator(snapshot.framework.time_zone, snapshot.calendars, snapshot.secrets)
    states = {}
    for key in keys:
        # Unknown keys in a remote part are passed over.
        parts = [part._replace(is_remote=True) for part in sections[DEFAULTS] + sections[key]]
        if (state := validator.validate(Declared(key, JobSettings), parts, None)).good:
            states[key] = state
    jobs = {key: state.config for key, state in states.items()}
    return dataclasses.replace(snapshot, jobs=MappingProxyType(jobs), states=states)
