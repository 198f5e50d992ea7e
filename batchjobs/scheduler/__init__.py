"""The handle that a program holds: the operations, plus a life cycle."""

from batchjobs.scheduler.orders import RunHandle as RunHandle
from batchjobs.scheduler.scheduler import Scheduler as Scheduler
