"""Sorting what the layers say by whom it is for: the framework, all jobs, or one job."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from difflib import SequenceMatcher
from typing import Any

from batchjobs.settings.environment import PREFIX, in_variable_names
from batchjobs.settings.layers import DEFAULTS, FRAMEWORK, ROOT, EnvText, Layer, Part, Report
from batchjobs.settings.models import FrameworkSettings
from batchjobs.triggers.validation import did_you_mean, normal_key

# Each search for a nearest name reads every job's key, and there may be thousands of both.
_MOST_HINTS = 10


def sort_into_sections(
    layers: Iterable[Layer], job_keys: Collection[str], report: Report
) -> dict[str, list[Part]]:
    """The parts of `settings`, of `defaults` and of each job, lowest first."""
    sections: dict[str, list[Part]] = {key: [] for key in (FRAMEWORK, DEFAULTS, *job_keys)}
    by_variable = {in_variable_names(key): key for key in sections}
    for layer in layers:
        for written, values in _under_root(layer, sections, report):
            key = normal_key(str(written))
            if key not in sections and isinstance(written, EnvText):
                key = by_variable.get(written.upper(), key)
            if isinstance(values, EnvText):
                # Not a fault: Kubernetes sets BATCHJOBS_PORT for a service of that name.
                report.note(layer.source, "", _stray_variable(written.upper(), by_variable))
            elif not isinstance(values, Mapping | None):
                report.fault(layer.source, f"{ROOT}.{key}", _stray_value(key, sections))
            elif key in sections:
                sections[key].append(Part(layer.source, key, values or {}))
            else:
                hint = did_you_mean(key, sections) if len(report.notes) < _MOST_HINTS else ""
                report.note(layer.source, f"{ROOT}.{key}", f"matches no job{hint}")
    return sections


def resembles_root(key: object) -> bool:
    word = _one_word(key)
    return word.startswith(f"{ROOT}.") or SequenceMatcher(None, word, ROOT).ratio() > 0.9


def _one_word(key: object) -> str:
    return normal_key(str(key)).replace("-", "")


def _under_root(
    layer: Layer, sections: Collection[str], report: Report
) -> Iterator[tuple[Any, Any]]:
    """A file may be shared with the host program, whose own keys are none of our business."""
    has_root = any(_one_word(key) == ROOT for key in layer.document)
    if not has_root:
        report.note(layer.source, "", f"has no table {ROOT!r}, so it sets nothing")
    for written, value in layer.document.items():
        key = normal_key(str(written))
        is_table = isinstance(value, Mapping)
        if _one_word(key) == ROOT:
            if is_table:
                yield from value.items()
            elif value is not None:
                report.fault(layer.source, ROOT, "should be a table")
        elif resembles_root(key):
            report.fault(layer.source, key, f"is not the root key; nest the tables in {ROOT!r}")
        elif is_table and key in sections and not (has_root and key in (FRAMEWORK, DEFAULTS)):
            report.fault(layer.source, key, f"lacks the root key; write {ROOT}.{key}")
        elif is_table and any(_one_word(inner) == ROOT for inner in value):
            report.fault(layer.source, f"{key}.{ROOT}", "should be at the top level of the file")


def _stray_value(key: str, sections: Collection[str]) -> str:
    if key in sections:
        return "should be a table"
    if key.replace("-", "_") in FrameworkSettings.model_fields:
        return f"belongs in the table {ROOT}.{FRAMEWORK}"
    return f"belongs in a job's table, or in {ROOT}.{DEFAULTS}"


def _stray_variable(name: str, sections: Iterable[str]) -> str:
    meant = [f"{s}__{name[len(s) + 1 :]}" for s in sections if name.startswith(f"{s}_")]
    if name.lower() in FrameworkSettings.model_fields:
        meant.append(f"{FRAMEWORK.upper()}__{name}")
    return "names no setting" + (f"; did you mean {PREFIX}{meant[-1]}?" if meant else "")
