"""Reading one settings file, or a document from Consul, with dynaconf's parsers or zig-hocon.

They are imported when a file needs them, as that takes longer than most commands do.
"""

import importlib
import os
import re
from contextlib import suppress
from io import BytesIO, TextIOWrapper
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar

from batchjobs.common.sizes import check_size
from batchjobs.errors import missing_extra
from batchjobs.settings.formats import json
from batchjobs.settings.layers import File, Layer, Report, SecretText

Document = TypeVar("Document")

_HOCON = ".conf"
_YAML = (".yaml", ".yml")
FORMATS = (".toml", *_YAML, ".json", _HOCON)
_TOKENS = {"@format": "python_formatter", "@read_file": "read_file_formatter"}


class _Receiver:
    """Takes what a dynaconf loader reads, in place of a `Dynaconf` object.

    That object obeys the host program's `*_FOR_DYNACONF` variables, searches parent folders,
    splits keys at dots, and runs the Python files that a `dynaconf_include` key names.
    """

    current_env = "_envless"
    filter_strategy = None
    __core__ = SimpleNamespace(config=None)

    def __init__(self) -> None:
        self.document: dict[str, Any] = {}

    def get(self, option: str, default: object = None) -> object:
        return default

    def update(self, document: dict[str, Any], **_: object) -> None:
        self.document = document


def read_file(file: File, unless_same_as: Layer | None = None) -> Layer:
    report, raw, document = Report(), None, None
    try:
        raw = file.path.read_bytes()
    except OSError as error:
        report.fault(file.name, "", f"cannot be read: {error.strerror}")
    else:
        if unless_same_as and unless_same_as.raw == raw and not unless_same_as.report.faults:
            return unless_same_as
        document = read_document(file.name, raw, file.path.suffix.lower(), report, file.path.parent)
        if document and any(token.encode() in raw for token in _TOKENS):
            document = _expand(document, file.name, (), report)
    is_secret = file.path.name.lower().startswith(".secrets.")
    return Layer(file.name, document, is_secret, file.rank, report=report, file=file, raw=raw)


def read_document(
    source: str, raw: bytes, suffix: str, report: Report, folder: Path | None = None
) -> dict[str, Any] | None:
    """Without a `folder` for HOCON's includes, nothing in the text can reach outside it."""
    if suffix not in FORMATS:
        problem = f"is not in a format that can be read ({', '.join(FORMATS)})"
    else:
        try:
            text = TextIOWrapper(BytesIO(raw), "utf-8-sig").read()
            document = _parse(text, suffix, folder, report) if text.strip() else {}
        except UnicodeError:
            problem = "is not UTF-8 text; save it as UTF-8"
        except ModuleNotFoundError:
            problem = missing_extra("HOCON", "hocon")
        except Exception as error:  # each parser has errors of its own
            name = "HOCON" if suffix == _HOCON else suffix[1:].upper()
            problem = f"is not valid {name}: {_without_quotations(error)}"
            if "\xa0".encode() in raw:
                problem += "; it has no-break spaces, which may need to be plain ones"
        else:
            return within_limits(source, document, report)
    report.fault(source, "", problem)
    return None


def within_limits(source: str, document: Document, report: Report) -> Document | None:
    try:
        check_size(document)
    except ValueError as error:
        report.fault(source, "", str(error))
        return None
    return document


def _parse(text: str, suffix: str, folder: Path | None, report: Report) -> dict[str, Any]:
    if suffix == _HOCON:
        from batchjobs.settings.formats import hocon

        if isinstance(document := hocon.parse(text, folder, report.included), dict):
            return document
    elif suffix in _YAML:
        from batchjobs.settings.formats import yaml

        if isinstance(document := yaml.parse(text), dict):
            return document
    elif suffix == ".json":
        if isinstance(document := json.parse(text), dict):
            return document
    else:
        loader = importlib.import_module("dynaconf.loaders.toml_loader")
        with suppress(AttributeError):
            # The newline keeps dynaconf from taking text that ends in ".toml" for a file name.
            loader.load(receiver := _Receiver(), filename=[text + "\n"])
            return receiver.document
    raise ValueError("its top level should be a table")


def _without_quotations(error: Exception) -> str:
    """A parser's complaint and where it arose, less the file's text, which may be a secret."""
    mark = getattr(error, "problem_mark", None)
    text = str(getattr(error, "problem", None) or error)
    position = re.search(r"line \d+,? column \d+", text)
    where = f"line {mark.line + 1}, column {mark.column + 1}" if mark else position and position[0]
    complaint = re.match(r"""(?:'[^\w\s]'|'\\t'|(?!:? ?\(?(?:at )?line \d)[^'"(\n])*""", text)
    words = complaint[0].rstrip(" :,") if complaint else ""
    return f"{words} (at {where})" if where else words


def _expand(value: Any, source: str, path: tuple[str, ...], report: Report) -> Any:
    """Work out dynaconf's `@format` and `@read_file` values."""
    if isinstance(value, dict):
        return {k: _expand(v, source, (*path, str(k)), report) for k, v in value.items()}
    if isinstance(value, list):
        return [_expand(item, source, path, report) for item in value]
    token, _, argument = value.partition(" ") if isinstance(value, str) else ("", "", "")
    if token not in _TOKENS:
        return value
    dynaconf = importlib.import_module("dynaconf.utils.parse_conf")
    formatter = getattr(dynaconf.Formatters, _TOKENS[token])
    try:
        text = formatter(argument, env=os.environ, this={}).rstrip("\r\n")
        return SecretText(text) if token == "@read_file" else text
    except (dynaconf.DynaconfFormatError, OSError) as error:
        report.fault(source, ".".join(path).lower(), f"{token} failed: {error}")
    except (ValueError, LookupError, TypeError):
        report.fault(source, ".".join(path).lower(), f"{token} is followed by a bad template")
    return value
