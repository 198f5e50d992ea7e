"""From the program's own `Dynaconf` object to layers: one for each place that it has loaded."""

from collections.abc import Iterator, Mapping
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from batchjobs.settings.layers import ROOT, EnvText, Layer, Report, SecretText, leaves
from batchjobs.settings.merge.sections import resembles_root
from batchjobs.settings.sources.files import why_it_failed

_NAME = "the Dynaconf object"


def read_dynaconf(settings: Any, rank: str, report: Report) -> Iterator[Layer]:
    """Its values as they are now. It keeps `MY_JOB` beside `my-job`, so their order matters."""
    loads = list(settings.loaded_by_loaders.items())
    # A load that was merged holds the values below it too, so the first to have one gave it.
    origins: dict[str, tuple[int, Any]] = {}
    for number, (_, loaded) in enumerate(loads):
        for path, given in leaves(loaded):
            origins.setdefault(repr((path, given)).lower(), (number, given))
    tables: dict[int, dict[Any, Any]] = {}
    ours = {key: value for key, value in settings.items() if resembles_root(key)}
    if not ours:
        report.note(_NAME, "", f"has no table {ROOT!r}, so it sets nothing")
    for path, given in leaves(ours) if ours else ():
        if str(path[-1]).startswith("dynaconf_merge"):
            continue  # left behind where there was nothing to merge with
        number, _ = origins.get(repr((path, given)).lower(), (len(loads) - 1, given))
        try:
            value = _worked_out(given, reduce(getitem, path, settings))
        except Exception as error:  # from a token, which may be one of the program's own
            report.fault(_NAME, ".".join(map(str, path)).lower(), why_it_failed(error))
            continue
        *outer, last = map(EnvText, path) if loads[number][0].loader.startswith("env") else path
        table = reduce(lambda t, key: t.setdefault(key, {}), outer, tables.setdefault(number, {}))
        table[last] = value
    named = settings.get("SECRETS_FOR_DYNACONF") or []
    secret_files = {Path(each).name for each in (named if isinstance(named, list) else [named])}
    for number, (origin, _) in enumerate(loads):
        name = Path(str(origin.identifier)).name
        is_secret = name.startswith(".secrets") or name in secret_files or origin.loader == "vault"
        # `@format` may have put any of the program's other secrets into one of our values.
        others = [given for at, given in origins.values() if at == number] if is_secret else []
        if number in tables or others:
            document = tables.get(number, {ROOT: None}) | {"": others}
            yield Layer(f"{_NAME} ({name})", document, is_secret, f"{rank}.{number:06}")


def _worked_out(given: Any, value: Any) -> Any:
    """Plain data. dynaconf works out a token only when it is asked for by its key."""
    if isinstance(given, Mapping):
        return {key: _worked_out(each, value[key]) for key, each in given.items()}
    if isinstance(given, list):
        return [_worked_out(each, value[n]) for n, each in enumerate(given)]
    is_from_file = isinstance(value, str) and repr(given).startswith("'@read_file ")
    return SecretText(value.rstrip("\r\n")) if is_from_file else value
