"""Sources in, one validated snapshot out.

`sources` reads layers, with the parsers in `formats`. `merge` sorts them by job, lays them over
one another and validates each job on its own. `loading` takes those steps in turn at start.
`live` notices changes in files and in Consul, and makes the next snapshot of them.
"""

from batchjobs.common.wording import normal_key
from batchjobs.settings.live.settings_watch import Feeds, with_consul
from batchjobs.settings.loading import load_settings, with_jobs
from batchjobs.settings.merge.jobs import Declared, JobConfig
from batchjobs.settings.models import BatchSettings, Dedup, FrameworkSettings, JobSettings
from batchjobs.settings.snapshot import Snapshot
from batchjobs.settings.sources.local import SettingsSource
from batchjobs.settings.tracing import Setting, changes, trace

__all__ = [
    "BatchSettings",
    "Declared",
    "Dedup",
    "Feeds",
    "FrameworkSettings",
    "JobConfig",
    "JobSettings",
    "Setting",
    "SettingsSource",
    "Snapshot",
    "changes",
    "load_settings",
    "normal_key",
    "trace",
    "with_consul",
    "with_jobs",
]
