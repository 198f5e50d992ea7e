"""What an audit found."""

import os

from pydantic import BaseModel


class Report(BaseModel, frozen=True):
    folder: str
    hashed: int
    is_first: bool
    added: list[str]
    changed: list[str]
    removed: list[str]
    unreadable: dict[str, str]
    """Files and folders, each with the reason."""

    def __str__(self) -> str:
        findings = {
            "added": self.added,
            "changed": self.changed,
            "removed": self.removed,
            "unreadable": [f"{name} ({error})" for name, error in self.unreadable.items()],
        }
        totals = ", ".join(f"{len(names):,} {kind}" for kind, names in findings.items())
        return "\n".join(
            [
                f"Hashed {self.hashed:,} files in {self.folder}.",
                "This first audit is the baseline for the next."
                if self.is_first
                else f"Since the last audit: {totals}.",
                *(f"  {kind:<10} {name}" for kind, names in findings.items() for name in names),
            ]
        )


def shown(path: bytes, within: bytes | None = None) -> str:
    """Quoted if need be, so that no file name can break a line or forge one."""
    name = os.fsdecode(path if within is None else os.path.relpath(path, within))
    return name if name.isprintable() else ascii(name)
