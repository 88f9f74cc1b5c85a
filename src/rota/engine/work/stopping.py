"""Evictions, and what one costs a gang (G2)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rota.engine.work import ledger
from rota.engine.work.claims import dissolve_all
from rota.engine.work.jobs import JobState, Run
from rota.engine.work.lining import requeue
from rota.model.decisions import Evict
from rota.model.reasons import Cause

if TYPE_CHECKING:
    from rota.engine.state import State


def evict(state: State, run: Run, cause: Cause, claimant: JobState | None = None) -> None:
    """Evict one task. Follow with `mend_gang`."""
    job = run.job
    state.changed_at = state.now
    if run.serial >= state.first_unsent:
        # No driver has heard of this start, so there is nothing to stop.
        state.withdrawn[job.id, run.name] += 1
        ledger.release(state, run)
        run.group.put_back(run.index, job.waiting_since)
        state.look_again = True
        return
    grace = 0 if cause == "node_lost" else state.grace(run.group)
    ledger.stop(state, run, state.now + grace)
    for_job = claimant.id if claimant else None
    state.decisions.append(Evict(job.id, job.queue.path, run.name, run.node.name, cause, for_job, grace))


def mend_gang(state: State, job: JobState, claimant: JobState | None = None) -> None:
    """A job has lost tasks. If it is a gang that is now below its minimum, it loses the rest."""
    if stands_together(state, job) and not job.has_minimum():
        dissolve_all(state, job.firm)
        for run in list(job.active_runs()):
            if run.spec.required_node is None:
                evict(state, run, "gang", claimant)
    if (job.begun_by or 0) >= state.first_unsent and not job.runs:
        job.begun_by = None
    requeue(state, job)


def stands_together(state: State, job: JobState) -> bool:
    """Even without `restart_together`, a first start that no driver has seen is taken back whole (G1)."""
    return (job.spec.restart_together or (job.begun_by or 0) >= state.first_unsent) and job.is_gang()
