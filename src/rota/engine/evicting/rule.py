"""Who may be taken. Each cause of eviction has a rule, and all of them share one search."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from typing import TYPE_CHECKING

from rota.engine.queues.queue import Queue
from rota.engine.room.vectors import Mask
from rota.engine.work.holds import Layout
from rota.engine.work.jobs import JobState, Run
from rota.model.reasons import Cause
from rota.model.units import FOREVER, Millis, describe_duration

if TYPE_CHECKING:
    from rota.engine.evicting.takings import Takings
    from rota.engine.state import State


class Rule:
    """Any task that is not shielded (P5) may go."""

    fewest_first = False
    """Whether the number of tasks counts before all else in P7."""

    key: Hashable = None
    """Equal for rules that would take the same tasks from the same node, so that a failed search can be remembered."""

    def __init__(self, state: State, cause: Cause, claimant: JobState | None = None) -> None:
        self.state, self.claimant = state, claimant
        self._cause = cause
        self.shields_end: Millis = FOREVER  # When the first of the shields met so far wears off.

    @property
    def overrides_firm_holds(self) -> bool:
        return self._cause in ("booking", "required_node")

    def leaves(self) -> Collection[Queue]:
        """Those whose tasks are worth looking at."""
        return [queue for queue in self.state.tree.queues.values() if queue.exposed and not queue.shields_tasks]

    def leaves_for(self, lacks: Mask) -> Collection[Queue]:
        """Those that may give anything on a node where the claimant lacks at least these resources."""
        return self.leaves()

    def priority_bar(self, leaf: Queue) -> int:
        """No task of this priority or more is taken from the leaf."""
        return FOREVER

    def shield(self, run: Run) -> str | None:
        """Why the task can be no victim, even through its gang."""
        queue = run.job.queue
        if not run.group.evictable:
            return "is a daemon" if run.spec.required_node else "is not preemptible"
        if queue.shields_tasks:
            return f"is in {queue.path}, where preemption is disabled"
        if self.is_booked(run):
            return f"runs in booking {run.job.spec.booking}"
        if run.owed and run.serial >= self.state.first_unsent and self._cause != "booking":
            # Taking its start back would mean that its own victims were evicted for nothing (P6).
            # Only a slot cannot wait a moment.
            self.shields_end = self.state.now + 1
            self.state.wake_at(self.shields_end)
            return "has only just started"
        if (ripe := run.started_at + queue.min_runtime) > self.state.now:
            self.shields_end = min(self.shields_end, ripe)
            self.state.wake_at(ripe)
            return f"is within its minimum run time for another {describe_duration(ripe - self.state.now)}"
        return None

    def is_booked(self, run: Run) -> bool:
        return run.booked

    def may_take(self, run: Run, lacks: Mask) -> bool:
        """Judges one task alone. `lacks` is what the claimant lacks on the task's node or under a `max`."""
        return run.job is not self.claimant and not run.stopping and self.shield(run) is None

    def tolerates(self, takings: Takings, run: Run, lacks: Mask) -> bool:
        """Judges the victims so far, `run` being the latest. More victims never turn a no into a yes."""
        return True

    def justifies(self, takings: Takings, lacks: Mask) -> bool:
        """Judges a set of victims that makes enough room."""
        return True

    def settles_for(self, takings: Takings, layout: Layout) -> bool:
        """The last word, once the whole unit has a layout."""
        return True

    def side(self, leaf: Queue) -> Sequence[Queue]:
        """The queues whose guarantees and priorities speak for a victim in this leaf, leaf first."""
        return leaf.lineage[:-1]

    def cause(self, run: Run) -> Cause:
        return self._cause
