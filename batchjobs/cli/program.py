"""Imports the user's module, and finds its jobs."""

import contextlib
import importlib
import os
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from batchjobs.cli.exits import UsageError
from batchjobs.executors.sending import Bindings
from batchjobs.jobs.actor import ScheduledJobActor
from batchjobs.jobs.definition import Job
from batchjobs.jobs.function import FunctionJob

_NOT_THEIRS = (f"{Path(__file__).parents[1]}{os.sep}", importlib.__file__, "<frozen ")


class Program(NamedTuple):
    name: str
    """The application's, unless the settings give one."""
    jobs: list[Job]
    bindings: Bindings

    def with_bindings_made(self) -> "Program":
        value, make = self.bindings
        if make is None or value is not None:
            return self
        with _their_code("make_bindings() failed:"):
            return self._replace(bindings=Bindings(make(), make))


def load(target: str) -> Program:
    module = _import(target)
    listed = getattr(module, "jobs", None)
    jobs = list(listed) if isinstance(listed, list | tuple) else _defined_in(module)
    if not jobs:
        raise UsageError(
            f"{target} has no jobs. Define some there, or list them as `jobs = [...]`."
        )
    bindings = Bindings(_value(module, "bindings"), _value(module, "make_bindings"))
    return Program(module.__name__, jobs, bindings)


def _import(target: str) -> ModuleType:
    """A file too is imported by name, so that worker processes can import it again."""
    is_file = target.endswith(".py") or Path(target).name != target
    if is_file and not Path(target).exists():
        raise UsageError(f"There is no file {target}.")
    folder, name = _locate(Path(target).resolve()) if is_file else (Path.cwd(), target)
    if not all(name.split(".")):
        raise UsageError(f"{target!r} is neither a module's name nor a Python file.")
    sys.path[:0] = [place for place in map(str, (folder, Path.cwd())) if place not in sys.path]
    importlib.invalidate_caches()
    with _their_code(f"Importing {target} failed:"):
        module = importlib.import_module(name)
    if is_file and not Path(getattr(module, "__file__", None) or "/").is_relative_to(folder):
        raise UsageError(f"{target} has the name of another module. Rename it.")
    return module


def _locate(path: Path) -> tuple[Path, str]:
    """The folder above its packages, and its dotted name from there."""
    path = path.parent if path.name == "__init__.py" else path
    folder = next((p for p in path.parents if not (p / "__init__.py").exists()), path.parent)
    return folder, ".".join(path.relative_to(folder).parts).removesuffix(".py")


def _value(module: ModuleType, name: str) -> Any:
    value = getattr(module, name, None)
    return None if isinstance(value, ModuleType) else value  # a package's submodule of that name


def _defined_in(module: ModuleType) -> list[Job]:
    """Not the classes that it imports, nor bases of others that have no schedule of their own."""
    values = list(vars(module).values())
    classes = [
        value
        for value in values
        if isinstance(value, type) and issubclass(value, ScheduledJobActor)
        if value.__module__ == module.__name__ and not value.__name__.startswith("_")
    ]
    bases = {base for each in classes for base in each.__mro__[1:]}
    functions = [value for value in values if _is_own_function(value, module)]
    classes = [each for each in classes if each not in bases or vars(each).get("schedule")]
    return list(dict.fromkeys([*classes, *functions]))


def _is_own_function(value: object, module: ModuleType) -> bool:
    """`job(imported_function)` is made here; a job that was imported whole is not."""
    if not isinstance(value, FunctionJob):
        return False
    home = sys.modules.get(value.__module__, module)
    return home is module or all(other is not value for other in vars(home).values())


@contextlib.contextmanager
def _their_code(heading: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        report = traceback.TracebackException.from_exception(error)
        report.stack[:] = [f for f in report.stack if not f.filename.startswith(_NOT_THEIRS)]
        raise UsageError(f"{heading}\n{''.join(report.format(chain=False)).rstrip()}") from None
