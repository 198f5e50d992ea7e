"""HOCON text to plain values. Import this module only when needed: zig-hocon is an extra.

The parser passes over a missing include and fetches a URL, and has no option against either.
So every include is checked here before the parser is allowed to follow any.
"""

import json
import os
import re
from pathlib import Path
from typing import Any

from zig_hocon import ConfigException, ConfigFactory, ConfigSubstitutionException  # type: ignore[import-untyped]

_STRING = r'"(?:[^"\\\n]|\\.)*"'
_INCLUDE = re.compile(
    rf'""".*?"{{3,}}|{_STRING}|(?:#|//)[^\n]*'  # passed over, as they may hold the word
    r"|(?P<before>(?:^|[{,])[^\S\n]*)include\s*(?:required\(\s*)?(?:(?P<kind>\w+)\(\s*)?"
    rf'(?P<name>{_STRING})(?!")(?:\s*\))*',
    re.DOTALL | re.MULTILINE,
)
_URL = re.compile(r"[\w+.-]{2,}:")
_EXTENSIONS = (".conf", ".json", ".properties")
_COMPLAINTS = {
    "IncludeNeedsFile": "this form of include is not allowed",
    "UnexpectedToken": "unexpected text, such as an unclosed bracket, or : or * outside quotes",
}


def parse(text: str, folder: Path | None, included: list[str]) -> Any:
    """Includes are relative to `folder`. Without one the text is inert: it can read nothing."""
    try:
        if folder is None:
            return ConfigFactory.parse_string(text, env=None, resolve=False).as_dict()
        text = _Includes(folder, included).checked(text, folder)
        return ConfigFactory.parse_string(text, basedir=folder).as_dict()
    except ConfigException as error:
        if folder is None and isinstance(error, ConfigSubstitutionException):
            raise ValueError("${...} and += are not allowed here") from None
        if folder is None and error.name == "IncludeNeedsFile":
            raise ValueError("include is not allowed here") from None
        raise _in_words(error, error.file and os.path.relpath(error.file, folder)) from None


class _Includes:
    def __init__(self, top: Path, names: list[str]) -> None:
        self._top, self._names = top, names
        self._seen: set[Path] = set()

    def checked(self, text: str, folder: Path) -> str:
        """`text`, once all that it includes is known to be local files."""
        # With no folder the parser refuses any include, so none can slip past the pattern.
        ConfigFactory.parse_string(_INCLUDE.sub(_without_include, text), env=None, resolve=False)
        return _INCLUDE.sub(lambda m: self._follow(m, folder) if m["name"] else m[0], text)

    def _follow(self, include: re.Match[str], folder: Path) -> str:
        kind, name, statement = include["kind"], json.loads(include["name"]), include[0]
        if kind not in (None, "file") or _URL.match(name):
            raise ValueError("it may include only local files, by their paths")
        path = folder / name
        if kind == "file" and not _files_meant(path) and _files_meant(Path(name)):
            path = Path(name).absolute()  # the only place where the parser looks
        elif kind == "file" and path.resolve() != Path(name).resolve():
            statement = statement.replace(include["name"], json.dumps(str(path)))
        for file in _files_meant(path) or [path if path.suffix else Path(f"{path}.conf")]:
            self._read(file)
        return statement

    def _read(self, file: Path) -> None:
        self._names.append(name := os.path.relpath(file, self._top))
        try:
            text = file.read_text("utf-8-sig")
        except OSError:
            raise ValueError(f"it includes {name}, which cannot be read") from None
        except UnicodeError:
            raise ValueError(f"it includes {name}, which is not UTF-8 text") from None
        real = file.parent.resolve() / file.name
        if real in self._seen or file.suffix == ".properties":
            return
        self._seen.add(real)
        try:
            if self.checked(text, file.parent) != text:
                raise ValueError(f"{name} should include the file beside it without the word file")
        except ConfigException as error:
            raise _in_words(error, name) from None


def _without_include(match: re.Match[str]) -> str:
    return match["before"] + "a = 0" + "\n" * match[0].count("\n") if match["name"] else match[0]


def _files_meant(path: Path) -> list[Path]:
    endings = ("",) if path.suffix else _EXTENSIONS
    return [file for ending in endings if (file := Path(f"{path}{ending}")).is_file()]


def _in_words(error: ConfigException, file: str | None) -> ValueError:
    """Without the line that the error quotes, which may hold a secret."""
    name, rest = error.name or "", (error.source_line or "")[(error.column or 1) - 1 :]
    words = _COMPLAINTS.get(name) or re.sub(r"\B(?=[A-Z])", " ", name).lower()
    if name == "Unresolved" and (reference := re.match(r"\$\{[\w.-]+\}", rest)):
        words = f"{reference[0]} names no key and no variable"
    where = f" at line {error.line}, column {error.column}" if error.line else ""
    return ValueError(f"in {file}, {words}{where}" if file else words + where)
