"""The table `scheduledjobs.settings`, of which only a few keys can change without a restart."""

from collections.abc import Iterable, Iterator, Sequence

from batchjobs.common.wording import normal_key
from batchjobs.settings.layers import FRAMEWORK, ROOT, Part, Report
from batchjobs.settings.merge.field_types import shape_of
from batchjobs.settings.merge.merged_table import Table
from batchjobs.settings.models import LIVE_FRAMEWORK_KEYS, FrameworkSettings


def build_framework(name: str, parts: Iterable[Part]) -> tuple[FrameworkSettings | None, Table]:
    table = Table(FRAMEWORK, shape_of(FrameworkSettings), parts)
    framework = table.validate(FrameworkSettings, {"application_name": name, **table.values})
    return None if table.faults else framework, table


def revise_framework(
    now: FrameworkSettings, behind: Table, parts: Sequence[Part], report: Report
) -> tuple[FrameworkSettings, Table]:
    """The live keys from `parts`, and the others as they are."""
    for part in _only(parts, live=False):
        for key in part.values if part.is_remote else ():
            allowed = ", ".join(LIVE_FRAMEWORK_KEYS)
            text = f"is passed over; of this table, Consul can set only {allowed}"
            report.note(part.source, f"{ROOT}.{FRAMEWORK}.{key}", text)

    wanted, table = build_framework(now.application_name, (p for p in parts if not p.is_remote))
    report.faults += table.faults
    for name, value in wanted or ():
        if (key := normal_key(name)) not in LIVE_FRAMEWORK_KEYS and value != getattr(now, name):
            named = table.part_behind((name,)) or behind.part_behind((name,))
            text = "takes effect only after a restart"
            report.note(named.source if named else "", f"{ROOT}.{FRAMEWORK}.{key}", text)

    in_force = [*_only(behind.parts, live=False), *_only(parts, live=True)]
    revised, table = build_framework(now.application_name, in_force)
    report.faults += table.faults
    return (revised, table) if revised else (now, behind)


def _only(parts: Iterable[Part], *, live: bool) -> Iterator[Part]:
    for part in parts:
        items = part.values.items()
        if kept := {k: v for k, v in items if (normal_key(str(k)) in LIVE_FRAMEWORK_KEYS) is live}:
            yield part._replace(values=kept)
