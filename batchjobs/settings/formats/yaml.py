"""YAML by dynaconf's parser, mended so that a time keeps its offset and no key is lost."""

import re
from datetime import UTC, datetime
from importlib import import_module
from typing import Any

# By name, as mypy cannot parse the type comments in it.
_ruamel: Any = import_module("dynaconf.vendor.ruamel.yaml")


class _Loader(_ruamel.SafeLoader):  # type: ignore[misc]
    """A subclass, so that the host program's own use of dynaconf is not affected."""


def _timestamp(loader: Any, node: Any) -> Any:
    # The parser gives 09:00+01:00 as a naive 08:00, which a trigger would read in its own zone.
    value = loader.construct_yaml_timestamp(node)
    has_offset = isinstance(value, datetime) and loader.timestamp_regexp.match(node.value)["tz"]
    return value.replace(tzinfo=UTC) if has_offset else value


def _text(loader: Any, node: Any) -> Any:
    # YAML takes this space for a letter, so a pasted line would leave its table unnoticed.
    if not node.style and re.match(r"([\w-]+:)?\xa0", node.value):
        raise ValueError(f"a key is misplaced at line {node.start_mark.line + 1}, column 1")
    return loader.construct_yaml_str(node)


_Loader.add_constructor("tag:yaml.org,2002:str", _text)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", _timestamp)


def parse(text: str) -> Any:
    document = _ruamel.load(text, _Loader)
    return {} if document is None else document
