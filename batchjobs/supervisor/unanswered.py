"""Reports each change once, even when the answer to its commit was lost."""

import contextlib
from collections.abc import Iterator

from batchjobs.errors import StoreError
from batchjobs.scheduling import Changes
from batchjobs.store import Transaction, runs, save
from batchjobs.supervisor.messages import CommitUnanswered
from batchjobs.supervisor.node import Node


@contextlib.contextmanager
def changing(node: Node) -> Iterator[tuple[Transaction, Changes]]:
    """A transaction whose changes are saved, and then reported."""
    changes = None
    try:
        with node.store.write() as tx:
            yield tx, (changes := Changes(node.clock.now()))
            save(tx, changes)
    except StoreError:
        if changes is not None and (changes.finished or changes.left):
            node.post.send(CommitUnanswered(changes))
        raise
    node.reporter.committed(changes)


def report_if_committed(node: Node, changes: Changes) -> None:
    """Call it before the changes are tried again."""
    with node.store.write() as tx:  # which waits for that commit, if it is still on its way
        was_committed = any(
            (stored := runs.get(tx, run.id))
            and (stored.state, stored.token, stored.ended_at)
            == (run.state, run.token, run.ended_at)
            for run in (*changes.left, *changes.finished)
        )
    if was_committed:
        node.reporter.committed(changes)
