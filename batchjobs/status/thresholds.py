"""How much is too much. Every limit by which something counts as a problem is here."""

from datetime import timedelta

OVERDUE = timedelta(minutes=1)
"""How long past a job's next slot may be, seen from the store and perhaps by another clock."""
UNCLAIMED = timedelta(seconds=10)
"""How long a node may take to claim a slot that it knows to be due."""
CROWDED = timedelta(minutes=1)
"""How long runs may wait for room while no run makes progress."""
IDLE_SKIPS = 2
"""This many slots skipped behind a run that makes no progress are a problem."""
