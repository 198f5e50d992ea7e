"""Opens a store, and stops for good once it has sent the statement that begins as given."""

import sys

from sqlalchemy import Engine, event

from batchjobs.store import Store
from tests.processes.programs.talk import pause


@event.listens_for(Engine, "after_cursor_execute")
def _stop(connection, cursor, statement, *rest):
    if statement.startswith(sys.argv[2]):
        pause()


Store(sys.argv[1], "test")
