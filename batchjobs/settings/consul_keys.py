"""From the keys under one Consul path to layers. Their values are inert data."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

from batchjobs.settings.files import FORMATS, read_document
from batchjobs.settings.layers import ROOT, EnvText, Layer, Report
from batchjobs.settings.sections import is_root, resembles_root

Values = Mapping[str, bytes]
"""By full key."""


class ConsulKeys:
    """Parses only what has changed, and keeps the last good version of a broken document."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._known: dict[str, tuple[bytes, Layer]] = {}

    def layers(self, values: Values) -> list[Layer]:
        """Lowest first: the documents, then the single keys."""
        known, self._known = self._known, {}
        for key, raw in values.items():
            was = known.get(key)
            if was and was[0] == raw:
                self._known[key] = was
            elif layer := self._read(key, raw):
                self._known[key] = raw, layer.or_else(was and was[1])
        return sorted((layer for _, layer in self._known.values()), key=lambda layer: layer.rank)

    def _read(self, key: str, raw: bytes) -> Layer | None:
        source, report = f"Consul key {key}", Report()
        first, *names = [name for name in key[len(self._prefix) :].split("/") if name] or [""]
        stem, suffix = PurePosixPath(first).stem, PurePosixPath(first).suffix.lower()
        document: dict[str, Any] | None = {ROOT: None}
        if is_root(first) and names:
            kind, document = "keys", _single_key(source, names, raw, report)
        elif is_root(stem) and suffix in FORMATS and not names:
            kind, document = "documents", read_document(source, raw, suffix, report)
            if document is not None and not any(map(resembles_root, document)):
                document = {ROOT: document}  # the key's name has said it already
        elif resembles_root(first):
            kind = "keys"
            forms = f"{ROOT}/<job>/<setting>, or {ROOT} with one of {', '.join(FORMATS)}"
            report.note(source, "", f"is not read; name it {forms}")
        else:
            return None  # the host program's
        return Layer(source, document, rank=f"{self._prefix} {kind}", is_remote=True, report=report)


def _single_key(source: str, names: list[str], raw: bytes, report: Report) -> dict[str, Any] | None:
    try:
        text = raw.decode("utf-8-sig").strip()
    except UnicodeError:
        report.fault(source, "", "is not UTF-8 text")
        return None
    value: Any = EnvText(text)
    if text.startswith('"'):
        with suppress(ValueError):
            value = json.loads(text)
    for name in reversed(names):
        value = {name: value}
    return {ROOT: value}
