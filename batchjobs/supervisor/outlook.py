"""All that bears on whether this node may do a job's work, at one moment."""

from typing import NamedTuple

from batchjobs.election.term import Term
from batchjobs.model.records import RunRecord
from batchjobs.model.stored_jobs import JobRecord, TriggerRecord
from batchjobs.scheduling import barriers, rules
from batchjobs.scheduling.placement import Placement
from batchjobs.supervisor.roster import Lineup


class Outlook(NamedTuple):
    lineup: Lineup
    placement: Placement
    term: Term | None

    def verdict(
        self, usual: rules.Conditions, job: JobRecord, subject: TriggerRecord | RunRecord
    ) -> rules.Verdict:
        (snapshot, _, unpublished), name, conditions = self.lineup, job.job, usual
        unsettled = snapshot.obstacle(name)
        if unsettled or name in unpublished:
            conditions = conditions._replace(unsettled=unsettled or rules.UNPUBLISHED)
        if not snapshot.jobs[name].settings.do_process:
            others_run = name in self.placement.others_run
            conditions = conditions._replace(do_process=False, others_run=others_run)
        if snapshot.framework.has_barriers:
            run = subject if isinstance(subject, RunRecord) else None
            conditions = conditions._replace(barrier=self.barrier(name, run))
        return rules.verdict(conditions, job, subject)

    def barrier(self, job: str, run: RunRecord | None = None) -> barriers.Barrier | None:
        snapshot = self.lineup.snapshot
        framework = snapshot.framework
        if not framework.has_barriers or job not in snapshot.jobs:
            return None
        settings = snapshot.jobs[job].settings
        on_one = settings.run_on == "one"
        if on_one and framework.leader_election:
            admitted = self.term.admitted_of(job) if self.term else None
            if barrier := barriers.of_gate(admitted, run):
                return barrier
        is_covered = on_one and self.placement.covers(job, framework.active_datacenter)
        may_resume = settings.recover != "no"
        return barriers.of_datacenter(framework, is_covered=is_covered, may_resume=may_resume)
