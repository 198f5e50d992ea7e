"""HOCON text to plain values. Import this module only when needed: pyhocon is an extra."""

import os
import re
import threading
from pathlib import Path
from typing import Any

from pyhocon import ConfigFactory, config_parser  # type: ignore[import-untyped]
from pyhocon.config_tree import ConfigValues, NoneValue  # type: ignore[import-untyped]
from pyparsing import NoMatch, ParseBaseException, ParserElement

_INCLUDE = re.compile(r'INCLUDE\s*("|\w+\s*\()')
_lock = threading.Lock()  # pyhocon changes pyparsing's globals as it works


class _Includer:
    """Stands in for pyhocon's factory, which passes over what it cannot include."""

    def __init__(self, folder: Path | None, included: list[str]) -> None:
        self._folder, self._included = folder, included

    def parse_file(self, path: str, **options: Any) -> Any:
        self._included.append(name := os.path.relpath(path, self._folder))
        try:
            return ConfigFactory.parse_file(path, "utf-8-sig", **options | {"required": True})
        except OSError:
            raise ValueError(f"it includes {name}, which cannot be read") from None

    def parse_URL(self, url: str, **options: Any) -> Any:
        return ConfigFactory.parse_URL(url, **options | {"required": True})


def parse(text: str, folder: Path | None, included: list[str]) -> Any:
    """Includes are relative to `folder`. Without one the text is inert: it can read nothing."""
    if folder is None and _INCLUDE.search(text.upper()):
        raise ValueError("include is not allowed here")
    with _lock:
        whitespace, periods = ParserElement.DEFAULT_WHITE_CHARS, config_parser.get_period_expr
        # Durations stay text, for our parser. pyhocon's drops parts of "90 minutes 5 seconds".
        config_parser.get_period_expr = NoMatch
        config_parser.ConfigFactory = _Includer(folder, included)
        try:
            return _plain(ConfigFactory.parse_string(text, folder, resolve=folder is not None))
        except ParseBaseException as error:
            raise ValueError(
                f"unexpected text at line {error.lineno}, column {error.col}"
            ) from None
        finally:
            config_parser.get_period_expr, config_parser.ConfigFactory = periods, ConfigFactory
            ParserElement.set_default_whitespace_chars(whitespace)  # pyhocon forgets on an error


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key.strip('"'): _plain(each) for key, each in dict.items(value)}
    if isinstance(value, list):
        return [_plain(each) for each in value]
    if isinstance(value, ConfigValues):
        raise ValueError("${...} and += are not allowed here")
    if isinstance(value, str):
        return str(value)
    return None if isinstance(value, NoneValue) else value
