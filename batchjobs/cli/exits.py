"""How a command ends."""

import os
import sys
from enum import IntEnum
from typing import Any

import typer
from typer.core import TyperGroup

from batchjobs.cli import output
from batchjobs.errors import BatchJobsError, ConsulError, StoreError


class Code(IntEnum):
    UNWELL = 1
    """A run did not succeed, or `status` found a problem."""
    MISTAKE = 2
    UNREACHABLE = 3
    TIMED_OUT = 4
    CLOSED_PIPE = 141


class UsageError(BatchJobsError):
    """The arguments, or the module that they name, are wrong."""


class Guarded(TyperGroup):
    """Turns our errors into a message and an exit code. Any other is a bug, and shows as one."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            # Python flushes once more as it exits, and would complain then.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(Code.CLOSED_PIPE) from None
        except (BatchJobsError, OSError) as error:
            output.warn(f"Error: {error}", "red")
            is_outside = isinstance(error, StoreError | ConsulError | OSError)
            raise typer.Exit(Code.UNREACHABLE if is_outside else Code.MISTAKE) from None
