"""Another program that locks or damages a store, and undoes it when told to."""

import sqlite3
import sys
from pathlib import Path

from tests.processes.programs.talk import pause

harm, store = sys.argv[1], Path(sys.argv[2])
connection = sqlite3.connect(store, isolation_level=None, timeout=30)
if harm == "lock":
    connection.execute("BEGIN IMMEDIATE")
    pause()
    connection.close()
else:
    connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # so that the file is a whole backup
    connection.close()
    backup = store.read_bytes()
    store.write_bytes(b"\xab" * len(backup) if harm == "overwrite" else backup[:8192])
    pause()
    store.write_bytes(backup)
