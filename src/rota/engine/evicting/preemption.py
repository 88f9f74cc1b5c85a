"""The `preempt` and `reclaim` actions (P1 to P4, P10). One set of victims may hold both kinds."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from rota.engine.evicting.donors import Level, above, levels, preempts_above
from rota.engine.evicting.handover import hand_over
from rota.engine.evicting.rule import Rule
from rota.engine.evicting.search import Found, find_victims
from rota.engine.evicting.takings import Takings, at_stake
from rota.engine.pausing import Pausable
from rota.engine.placing.fit import Fit
from rota.engine.queues.entitlements import guarantor, holds_in
from rota.engine.queues.order import priority_seen
from rota.engine.queues.queue import Queue
from rota.engine.room.vectors import Mask, Vector
from rota.engine.work.jobs import Run
from rota.engine.work.units import Unit
from rota.model.jobs import task_name
from rota.model.reasons import Cause
from rota.model.units import FOREVER, Millis

if TYPE_CHECKING:
    from rota.engine.state import State


def evicts_above(state: State, leaf: Queue) -> int:
    """A job in this leaf with at most this priority has nothing to evict with: no rank, and no guarantee."""
    return -FOREVER if levels(state, leaf) else preempts_above(state, leaf)


def ripe_at(unit: Unit) -> Millis:
    """When the unit will have waited its queue's `preempt_after`."""
    since = max(group.waiting_since(group.longest_waiting(count)[-1]) for group, count in unit.parts)
    return since + unit.job.queue.preempt_after


def try_evict(state: State, unit: Unit) -> Pausable[bool]:
    rule = Preemption(state, unit)
    if not (rule.leaves() or unit.job.firm):
        return False
    fit = Fit(state, unit, state.now + state.grace())
    if fit.ceilings and not state.slots.spares_every_max(unit, fit.start):
        return False
    found = yield from find_victims(fit, rule)
    return found is not None and evict_for(fit, found)


def evict_for(fit: Fit, found: Found) -> bool:
    """Hand over, and have each task remember whom it evicted, so that evictions cannot cycle (P10)."""
    tasks, victims = _claimant_tasks(fit.unit), frozenset(run.job.id for run in found.takings.runs)
    if not hand_over(fit, found):
        return False
    memory = fit.unit.job.remembers().victims
    for task in tasks:
        memory[task] = memory[task] | victims if task in memory else victims
    return True


def _claimant_tasks(unit: Unit) -> list[str]:
    return [task_name(group.spec.name, index) for group, count in unit.parts for index in group.longest_waiting(count)]


def evicted_before(unit: Unit) -> frozenset[str]:
    memory = unit.job.memory
    sets = {memory.victims[task] for task in _claimant_tasks(unit) if task in memory.victims} if memory else set()
    return frozenset().union(*sets)


class Preemption(Rule):
    def __init__(self, state: State, unit: Unit) -> None:
        super().__init__(state, "reclaim", unit.job)
        self.unit, self.leaf = unit, unit.job.queue
        self.barred = evicted_before(unit)
        self._preempts = unit.priority > preempts_above(state, self.leaf)
        self._claims: list[tuple[Level, Queue, Mask]] = []
        self._leaves: dict[Mask, dict[Queue, None]] = {}
        nearer: Vector = self.leaf.used if self._preempts else 0
        freed: dict[Queue, Vector] = {self.leaf: nearer}  # The most that could be taken inside each of its queues.
        for level in levels(state, self.leaf):
            if queue := guarantor(level.own_side, unit):
                inside = next(freed[each] for each in _queue_and_below(level.own_side, queue) if each in freed)
                if holds := holds_in(queue, queue.used - inside, unit.request):
                    self._claims.append((level, queue, holds))
                    nearer += sum(donor.used for donor in level.donors)
                    freed[self.leaf.lineage[len(level.own_side)]] = nearer
        if not self.barred and unit.job.plain:
            claims = tuple([(level.key, queue.entitlement.mask, holds) for level, queue, holds in self._claims])
            ranked = self._preempts or state.config.priority_scope == "cluster"
            self.key = (claims, state.tree.version, (self.leaf, unit.priority, self._preempts) if ranked else None)

    def leaves(self) -> Collection[Queue]:
        return self.leaves_for(0)

    def leaves_for(self, lacks: Mask) -> Collection[Queue]:
        if (leaves := self._leaves.get(lacks)) is None:
            leaves = self._leaves[lacks] = {self.leaf: None} if self._preempts else {}
            for level, queue, holds in self._claims:
                if not queue.entitlement.mask & lacks & ~holds:
                    leaves.update(dict.fromkeys(level.donors))
        return leaves

    def priority_bar(self, leaf: Queue) -> int:
        return self.unit.priority if leaf is self.leaf else FOREVER

    def may_take(self, run: Run, lacks: Mask) -> bool:
        leaf = run.job.queue
        if leaf is self.leaf:
            allowed = self._preempts and run.priority < self.unit.priority
        else:
            allowed = self._may_reclaim(run, lacks)
        return allowed and run.job.id not in self.barred and super().may_take(run, lacks)

    def tolerates(self, takings: Takings, run: Run, lacks: Mask) -> bool:
        """P3 asks for an order of taking in which each queue is still above its guarantee before every victim."""
        leaf = run.job.queue
        for queue in self.side(leaf):
            due, left = queue.entitlement, takings.left(queue)
            stake = at_stake(due.mask, run.shape.request.mask, lacks)
            if not stake:
                continue
            if self.state.config.protect_guarantee and due.lacking_in(left) & stake:
                return False
            # It is enough that one of the victims from this queue could have been the last.
            steps = (step for step in reversed(takings.steps) if queue in step.victim.job.queue.lineage)
            if not any(
                due.exceeded_by(left + step.vector)
                & stake
                & at_stake(due.mask, step.victim.shape.request.mask, step.lacks)
                for step in steps
            ):
                return False
        return True

    def justifies(self, takings: Takings, lacks: Mask) -> bool:
        """P2."""
        for level, queue, _ in self._claims:
            if any(step.victim.job.queue in level.donors for step in reversed(takings.steps)):
                holds = holds_in(queue, takings.left(queue), self.unit.request)
                if not holds or queue.entitlement.mask & lacks & ~holds:
                    return False
        return True

    def side(self, leaf: Queue) -> Sequence[Queue]:
        return next((level.donors[leaf] for level, _, _ in self._claims if leaf in level.donors), ())

    def cause(self, run: Run) -> Cause:
        return "preempt" if run.job.queue is self.leaf else "reclaim"

    def _may_reclaim(self, run: Run, lacks: Mask) -> bool:
        for level, queue, holds in self._claims:
            if (side := level.donors.get(run.job.queue)) is not None:
                if queue.entitlement.mask & lacks & ~holds:
                    return False
                for each in side:
                    stake = at_stake(each.entitlement.mask, run.shape.request.mask, lacks)
                    if stake and not above(each) & stake:
                        return False
                if self.state.config.priority_scope != "cluster":
                    return True
                own = priority_seen(self.state, level.own_side, self.unit.priority)
                return priority_seen(self.state, side, run.priority) <= own
        return False


def _queue_and_below(side: Sequence[Queue], queue: Queue) -> Sequence[Queue]:
    return side[side.index(queue) :: -1]
