"""`order: responsive`: short jobs get a head start in line, and long ones get their hold late.

Both are measured in a leaf's *patience*: about the longest that `fifo` would have made a job wait there.
"""

from __future__ import annotations

from math import inf, log2
from typing import TYPE_CHECKING

from rota.engine.protocols import JobView
from rota.engine.queues.queue import Queue
from rota.engine.work.jobs import JobState
from rota.engine.work.units import Unit
from rota.model.units import DAY, FOREVER, SECOND, WEEK, Millis

if TYPE_CHECKING:
    from rota.engine.state import State

HALVINGS = 5  # A job whose length is the patience halved this many times has a head start of one patience.
MOST_HEAD_START = 3  # Times the patience.
LIMIT_WEIGHT = 0.3  # In a job's length, beside the prediction. It is by its limit that a job backfills.
WAIT_FOR_HOLD = 40  # Times a job's predicted run time.

OF_LONGEST_RUN = 0.6  # In any order, a wide job may have to wait out most of a long one.
MOST_REMEMBERED = 3 * DAY  # One flood of jobs must not set the patience for good.
MOST_PATIENCE = 2 * WEEK
REVIEWS = 50  # In the time that a backlog takes to run.


class Responsive:
    """A rank does not depend on the time, so a line is sorted again only when its leaf is reviewed."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.remembered: dict[str, Millis] = {}  # The patience that each leaf keeps once its backlog has gone.

    def review(self, leaf: Queue, works: list[float]) -> None:
        """Take in the `work` of each job in line. The longer the line, the later the next review."""
        state, line = self._state, leaf.line
        backlog = round(sum(works))
        felt = max(backlog, round(OF_LONGEST_RUN * state.run_times.longest), self.remembered.get(leaf.path, 0))
        self.remembered[leaf.path] = min(felt, MOST_REMEMBERED)
        line.patience = min(felt, MOST_PATIENCE)
        line.review_at = state.now + max(min(backlog, MOST_PATIENCE) // REVIEWS, len(works) * SECOND)

    def work(self, job: JobState) -> float:
        return self._measure(job)[0]

    def job_rank(self, job: JobView) -> float:
        assert isinstance(job, JobState)
        patience, (_, length) = job.queue.line.patience, self._measure(job)
        halvings = log2(patience / min(length, patience)) if patience else 0
        return job.submitted_at - patience * min(halvings / HALVINGS, MOST_HEAD_START)

    def puts_off_hold(self, unit: Unit) -> bool:
        """A hold cannot be taken back for a shorter job (H4), so a job first waits in proportion to its length.

        That is only among equals in one leaf. Against any other work, its hold is what keeps a job's turn.
        """
        state, job = self._state, unit.job
        leaf = job.queue
        lowest = min(strand.jobs[-1].spec.priority for strand in leaf.line.strands.values())
        if lowest < job.spec.priority or len(state.waiting_queues) > 1:
            return False
        run_time = max(state.run_times.predict(job.spec.user, group.shape.limit) or 0 for group, _ in unit.parts)
        sla = FOREVER if job.sla is None else job.sla
        due = job.submitted_at + min(WAIT_FOR_HOLD * run_time, leaf.line.patience, sla)
        state.lapse_at(due)
        return state.now < due

    def _measure(self, job: JobState) -> tuple[float, float]:
        """How long its waiting tasks would take on the whole cluster, and its length, which is infinite if unknown."""
        state, work, length = self._state, 0.0, 1.0
        for group in job.groups:
            limit = group.shape.limit
            if (run_time := state.run_times.predict(job.spec.user, limit)) is None:
                length = inf
                continue
            work += run_time * min(state.tree.scale.share(group.shape.request.vector), 1) * group.waiting
            length = max(length, work, run_time * (limit / run_time) ** LIMIT_WEIGHT if limit else run_time)
        return work, length
