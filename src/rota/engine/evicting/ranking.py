"""Each leaf's running tasks, most expendable first. Made when the leaf is first asked for victims, then kept up."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rota.engine.queues.queue import Queue
from rota.engine.work.jobs import Run

if TYPE_CHECKING:
    from rota.engine.state import State

Rank = tuple[float, ...]

FROM_PRIORITY = 5  # How many parts of a rank there are, from the priority to the end.


def rank(state: State, run: Run) -> Rank:
    """P7 for one task, as far as it does not depend on the queues' usage. Lower goes first."""
    spec = run.spec
    return (
        *(hook(run) for hook in state.hooks.victim_rank),
        spec.preemptible == "last",
        spec.originator,
        run.priority,
        is_rigid(run),
        state.tree.scale.size(run.shape.request.vector),
        -run.started_at,
        -run.serial,
    )


def is_rigid(run: Run) -> bool:
    """Whether its gang falls with it, however many others are running."""
    spec, job = run.spec, run.job.spec
    return job.restart_together and (spec.min >= spec.count or job.min >= sum(group.count for group in job.tasks))


class Ranking:
    def __init__(self, state: State, leaf: Queue) -> None:
        self._state = state
        jobs = {group.job: None for group in leaf.exposed}
        runs = [run for job in jobs for run in job.active_runs() if run.group.evictable]
        # Backwards, so that taking the best victim out does not move all the others.
        self._keys = {run: self._key(run) for run in runs}
        self._runs = sorted(runs, key=self._keys.__getitem__)
        state.effort += len(runs) // 4

    @classmethod
    def of(cls, state: State, leaf: Queue) -> Ranking:
        if leaf.ranking is None:
            leaf.ranking = cls(state, leaf)
        return leaf.ranking

    def below(self, priority: int) -> Iterator[Run]:
        """The tasks that are passed by are skipped by bisection, since they are often most of the leaf."""
        runs, key, place = self._runs, self._keys.__getitem__, len(self._runs)
        while place:
            run = runs[place - 1]
            if run.priority < priority:
                place -= 1
                yield run
            else:
                place = bisect_left(runs, key(run)[:-FROM_PRIORITY], hi=place, key=key)

    def add(self, run: Run) -> None:
        if run.group.evictable:
            self._keys[run] = self._key(run)
            insort(self._runs, run, key=self._keys.__getitem__)

    def discard(self, run: Run) -> None:
        if run in self._keys:
            del self._runs[bisect_left(self._runs, self._keys[run], key=self._keys.__getitem__)]
            del self._keys[run]

    def _key(self, run: Run) -> Rank:
        return tuple([-part for part in rank(self._state, run)])
