"""The gate: a lock, and a little state, for fleets that share no database."""

from collections.abc import Callable

from batchjobs.election.gate import Gate, Seat
from batchjobs.errors import SettingsError, missing_extra
from batchjobs.settings import FrameworkSettings

__all__ = ["Gate", "open_gate"]


def open_gate(framework: FrameworkSettings, node: str, on_doubt: Callable[[], None]) -> Gate | None:
    """It sends nothing yet. `on_doubt` is called, on any thread, if the lock may have been lost."""
    seat = Seat(framework.application_name, framework.datacenter, node)
    if framework.leader_election == "consul":
        from batchjobs.election.consul_gate import ConsulGate

        return ConsulGate(framework.consul_address, seat)
    if framework.leader_election == "zookeeper":
        try:
            from batchjobs.election.zookeeper_gate import ZooKeeperGate
        except ImportError:
            raise SettingsError(missing_extra("Election in ZooKeeper", "zookeeper")) from None
        return ZooKeeperGate(framework.zookeeper_hosts, seat, on_doubt)
    return None
