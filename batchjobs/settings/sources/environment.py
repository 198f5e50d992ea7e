"""Settings from variables such as `BATCHJOBS_SEND_REMINDERS__RETRIES`."""

import importlib
import os
import re
from contextlib import suppress
from typing import Any

from batchjobs.settings.formats import json
from batchjobs.settings.layers import ROOT, EnvText, Layer
from batchjobs.settings.merge.shapes import Shape

PREFIX = "BATCHJOBS_"
ENV_NAME = f"{PREFIX}ENV"


def read_environment() -> list[Layer]:
    """One layer for each variable.

    Values stay text until their type is known: dynaconf would turn a version "1.10" into 1.1.
    """
    layers = []
    for name, text in sorted(os.environ.items()):
        if name.upper().startswith(PREFIX) and name != ENV_NAME:
            keys = name[len(PREFIX) :].strip("_").split("__")
            if len(keys) > 1 and keys[0].lower() == ROOT:
                del keys[0]
            value: Any = EnvText(text)
            for key in reversed(keys):
                value = {EnvText(key): value}
            layers.append(Layer(name, {ROOT: value}, rank=name))
    return layers


def in_variable_names(key: str) -> str:
    """How a job's key is written in a variable's name, which cannot hold `-`, `/` or `.`."""
    return re.sub(r"\W", "_", key).upper()


def _dynaconf() -> Any:
    """Slow to import, and seldom needed."""
    return importlib.import_module("dynaconf.utils.parse_conf")


def typed(value: EnvText, shape: Shape) -> object:
    """The value that a variable's text stands for, in a setting of this shape."""
    text = str(value)
    if text.lstrip().startswith(("[", "{")) and (shape.is_table or shape.items):
        with suppress(ValueError):
            return json.parse(text)
        return _dynaconf().parse_with_toml(text)
    if shape.is_untyped:
        parsed = _dynaconf().parse_with_toml(_dynaconf().boolean_fix(text))
        if isinstance(parsed, int | float) and str(parsed).lower() == text.lower():
            return parsed
    return None if shape.is_optional and not text.strip() else text
