"""Keeps a forked child from running, using or closing anything of its parent's schedulers."""

from batchjobs.forks.green import adopting, note_caller
from batchjobs.forks.guard import handle_signal, preserve, rest_during_forks, start_thread, withhold
from batchjobs.forks.hooks import ChildEndsHere

__all__ = [
    "ChildEndsHere",
    "adopting",
    "handle_signal",
    "note_caller",
    "preserve",
    "rest_during_forks",
    "start_thread",
    "withhold",
]
