"""The result of loading settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from batchjobs.settings.jobs import CODE, JobConfig
from batchjobs.settings.layers import ROOT, Layer
from batchjobs.settings.masking import Secrets
from batchjobs.settings.merging import Table
from batchjobs.settings.models import FrameworkSettings
from batchjobs.triggers.validation import normal_key


@dataclass(frozen=True)
class Snapshot:
    """All the settings at one moment, validated."""

    framework: FrameworkSettings
    jobs: Mapping[str, JobConfig] = field(repr=False)
    """By normal key."""
    notes: Sequence[str]
    """What was passed over, such as a table that matches no job."""
    _tables: Mapping[str, Table] = field(repr=False, compare=False)
    _secrets: Secrets = field(repr=False, compare=False)
    _layers: Sequence[Layer] = field(repr=False, compare=False)

    def source(self, dotted_path: str) -> str:
        """The file or variable behind a value such as "my-job.retries", or else "default"."""
        keys = normal_key(dotted_path).removeprefix(f"{ROOT}.").split(".")
        for length in range(len(keys), 0, -1):  # a job's key may hold dots
            if table := self._tables.get(".".join(keys[:length])):
                part = table.part_behind(tuple(keys[length:]))
                return part.source if part and part.source != CODE else "default"
        return "default"

    def redact(self, text: str) -> str:
        """`text` with every secret setting, and the password of any URL, masked."""
        return self._secrets.redact(text)
