"""Reports each change once, even when the answer to its commit was lost."""

import contextlib
from collections.abc import Iterator

from batchjobs.errors import StoreError
from batchjobs.scheduling.changes import Changes
from batchjobs.store.tables import runs
from batchjobs.supervisor.messages import WAKE
from batchjobs.supervisor.node import Node


@contextlib.contextmanager
def reporting(node: Node, changes: Changes) -> Iterator[None]:
    """Goes around the transaction that makes the changes."""
    try:
        yield
    except StoreError:
        if changes.finished or changes.left:
            node.doubted.append(changes)
            node.dispatcher.tell(WAKE)
        raise
    node.reporter.committed(changes)


def resolve(node: Node) -> None:
    """Call it before the changes are tried again."""
    while node.doubted:
        changes = node.doubted[0]
        with node.store.write() as tx:  # which waits for that commit, if it is still on its way
            was_committed = any(
                (stored := runs.get(tx, run.id))
                and (stored.state, stored.token, stored.ended_at)
                == (run.state, run.token, run.ended_at)
                for run in (*changes.left, *changes.finished)
            )
        del node.doubted[0]
        if was_committed:
            node.reporter.committed(changes)
