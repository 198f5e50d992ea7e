"""From folders, files, mappings and the environment to layers, lowest first."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from batchjobs.settings.environment import ENV_NAME, read_environment
from batchjobs.settings.files import LOADERS, read_file
from batchjobs.settings.layers import ROOT, Layer, Report
from batchjobs.settings.sections import resembles_root

_OneSource = str | os.PathLike[str] | Mapping[str, Any]
SettingsSource = _OneSource | Sequence[_OneSource]
"""A folder, a file, a mapping, or a list of those with the lowest first."""

_DEFAULT_FOLDER = Path("settings")
# Plainly meant as settings, so that running without them would be wrong.
_OTHER_FORMATS = (".cfg", ".conf", ".ini", ".properties")


def read_layers(sources: SettingsSource | None, report: Report, *, ambient: bool) -> list[Layer]:
    if sources is None:
        sources = [_DEFAULT_FOLDER] if ambient and _DEFAULT_FOLDER.is_dir() else []
    listed = sources if isinstance(sources, list | tuple) else [sources]
    env = os.environ.get(ENV_NAME, "").strip().lower() if ambient else ""

    layers: list[Layer] = []
    for number, source in enumerate(listed, 1):
        if isinstance(source, Mapping):
            name = "the settings mapping" if len(listed) == 1 else f"settings mapping {number}"
            has_root = any(resembles_root(key) for key in source)
            layers.append(Layer(name, source if has_root else {ROOT: source}))
        elif isinstance(source, str | os.PathLike) and os.fspath(source):
            files = _files_at(Path(source), env, report)
            layers += filter(None, (read_file(file, report) for file in files))
        else:
            report.fault("", "settings=", "should be a folder, a file, a mapping or a list of them")
    return layers + read_environment() if ambient else layers


def _files_at(path: Path, env: str, report: Report) -> list[Path]:
    try:
        return list(_choose_files(path, sorted(path.iterdir()), env, report))
    except NotADirectoryError:
        return [path]
    except OSError as error:
        report.fault(str(path), "", f"cannot be read: {error.strerror}")
        return []


def _choose_files(folder: Path, files: list[Path], env: str, report: Report) -> Iterator[Path]:
    stems = ["settings", f"settings.{env}", "settings.local", ".secrets"]
    for stem in dict.fromkeys(stems):
        found = [
            file
            for file in files
            if file.stem.lower() == stem and file.suffix.lower() in (*LOADERS, *_OTHER_FORMATS)
        ]
        if env and stem == stems[1] and not found:
            report.note(ENV_NAME, "", f"there is no {folder / stem}.* for it to choose")
        yield from found

    for file in files:
        is_ours = file.name.lower().startswith(("settings.", ".secrets."))
        if file.suffix.lower() == ".txt" if is_ours else file.suffix.lower() in LOADERS:
            report.note(str(file), "", "is not read; name it like settings.toml or .secrets.toml")
