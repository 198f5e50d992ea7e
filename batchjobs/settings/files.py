"""Reading one settings file through dynaconf."""

import os
import re
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from dynaconf.loaders import json_loader, toml_loader, yaml_loader  # type: ignore[import-untyped]
from dynaconf.utils.parse_conf import DynaconfFormatError, Formatters  # type: ignore[import-untyped]

from batchjobs.settings.layers import Layer, Report

LOADERS = {".toml": toml_loader, ".yaml": yaml_loader, ".yml": yaml_loader, ".json": json_loader}
_TOKENS = {"@format": Formatters.python_formatter, "@read_file": Formatters.read_file_formatter}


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
        return "safe_load" if option == "YAML_LOADER_FOR_DYNACONF" else default

    def update(self, document: dict[str, Any], **_: object) -> None:
        self.document = document


def read_file(path: Path, report: Report) -> Layer | None:
    if (loader := LOADERS.get(path.suffix.lower())) is None:
        problem = f"is not in a format that can be read ({', '.join(LOADERS)})"
    else:
        try:
            text = path.read_text(encoding="utf-8-sig")
            document = _parse(text, loader)
            if any(token in text for token in _TOKENS):
                document = _expand(document, str(path), (), report)
            return Layer(str(path), document, path.name.lower().startswith(".secrets."))
        except OSError as error:
            problem = f"cannot be read: {error.strerror}"
        except UnicodeError:
            problem = "is not UTF-8 text; save it as UTF-8"
        except Exception as error:  # each parser has errors of its own
            problem = f"is not valid {path.suffix[1:].upper()}: {_without_quotations(error)}"
    report.fault(str(path), "", problem)
    return None


def _parse(text: str, loader: Any) -> dict[str, Any]:
    receiver = _Receiver()
    if text.strip():
        try:
            # The newline keeps dynaconf from taking text that ends in ".toml" for a file name.
            loader.load(receiver, filename=[text + "\n"])
        except AttributeError:
            raise ValueError("its top level should be a table") from None
    return receiver.document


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
    try:
        return _TOKENS[token](argument, env=os.environ, this={}).rstrip("\r\n")
    except (DynaconfFormatError, OSError) as error:
        report.fault(source, ".".join(path).lower(), f"{token} failed: {error}")
    except (ValueError, LookupError, TypeError):
        report.fault(source, ".".join(path).lower(), f"{token} is followed by a bad template")
    return value
