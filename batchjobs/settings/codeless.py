"""The settings as far as they can be known without the jobs' code."""

import dataclasses
from types import MappingProxyType

from batchjobs.settings.layers import DEFAULTS, ROOT, Report
from batchjobs.settings.live.feeds import with_consul
from batchjobs.settings.loading import load_settings
from batchjobs.settings.merge.jobs import Declared
from batchjobs.settings.merge.sections import MATCHES_NO_JOB, sort_into_sections
from batchjobs.settings.merge.standing import Judge
from batchjobs.settings.models import JobSettings
from batchjobs.settings.snapshot import Snapshot
from batchjobs.settings.sources.local import SettingsSource


def load_without_code(sources: SettingsSource | None) -> Snapshot:
    """Each table stands in for a job, unless it makes no sense without that job's code.

    A job's own keys are left out: only their types could say which of them are secrets.
    """
    snapshot = with_consul(load_settings("unnamed", [], sources, has_code=False))
    strays = (note for note in snapshot._report.notes if note.message.startswith(MATCHES_NO_JOB))
    keys = sorted({note.key.removeprefix(f"{ROOT}.") for note in strays})
    sections = sort_into_sections(snapshot.layers, keys, Report())
    judge = Judge(snapshot.framework.time_zone, snapshot.calendars, snapshot._secrets)
    standings = {}
    for key in keys:
        # Unknown keys in a remote part are passed over.
        parts = [part._replace(is_remote=True) for part in sections[DEFAULTS] + sections[key]]
        if (standing := judge.judge(Declared(key, JobSettings), parts, None)).good:
            standings[key] = standing
    jobs = {key: standing.config for key, standing in standings.items()}
    return dataclasses.replace(snapshot, jobs=MappingProxyType(jobs), _standings=standings)
