"""Opens the store when told to, and says each slot that it runs."""

from batchjobs import Interval, ScheduledJobsStarter, current_run, job
from tests.processes.programs.talk import pause, say


@job(schedule=Interval("50ms"))
def tick():
    say("slot", current_run().scheduled_at.isoformat())


pause()
with ScheduledJobsStarter.init("test", [tick]):
    pause()
