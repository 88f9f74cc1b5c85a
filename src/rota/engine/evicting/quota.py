"""Brings a queue back within a `max` that was lowered under it (L4)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rota.engine.evicting.candidates import by_expendability
from rota.engine.evicting.rule import Rule
from rota.engine.evicting.subsets import Candidate, Offer, cheapest
from rota.engine.evicting.takings import Takings
from rota.engine.pausing import Pausable
from rota.engine.queues.queue import Queue
from rota.engine.room.vectors import Amounts

if TYPE_CHECKING:
    from rota.engine.state import State


def enforce_maxima(state: State) -> Pausable[None]:
    """Children go before their parents, whose excess may be the same."""
    for queue in reversed(state.tree.enforcing):
        delay = queue.config.enforce_max_after
        if delay is None or queue.ceiling is None or not queue.ceiling.limit.exceeded_by(queue.used):
            queue.over_max_since = None
            continue
        if queue.over_max_since is None:
            queue.over_max_since = state.now
        if state.now < queue.over_max_since + delay:
            state.wake_at(queue.over_max_since + delay)
        else:
            yield from _trim(state, queue, queue.ceiling.limit)


def _trim(state: State, queue: Queue, most: Amounts) -> Pausable[None]:
    rule = _ForQuota(state, queue)
    takings, over = Takings(rule), most.exceeded_by(queue.used)
    leaves = [leaf for leaf in rule.leaves() if queue in leaf.lineage]
    runs = (run for run in by_expendability(takings, leaves) if run.shape.request.mask & over)
    candidates = [(run, over) for run in runs if rule.may_take(run, over)]
    state.effort += len(candidates) // 4

    def down_to(goal: Amounts) -> Pausable[Offer | None]:
        if not goal.exceeded_by(queue.used):
            return None
        return (yield from cheapest(takings, candidates, lambda: not goal.exceeded_by(takings.left(queue))))

    # Shielded tasks may keep the queue above its max. The goal is then as low as it can go.
    offer = (yield from down_to(most)) or (yield from down_to(_floor(takings, candidates, queue, most)))
    if offer:
        takings.settle_on(offer.steps)
        takings.carry_out()


def _floor(takings: Takings, candidates: Sequence[Candidate], queue: Queue, most: Amounts) -> Amounts:
    for run, lacks in candidates:
        if run not in takings.runs:
            takings.push(run, lacks)
    left = queue.lanes.unpack(takings.left(queue))
    takings.back_to(0)
    return queue.lanes.amounts({name: max(amount, left.get(name, 0)) for name, amount in most.resources.items()})


class _ForQuota(Rule):
    def __init__(self, state: State, queue: Queue) -> None:
        super().__init__(state, "quota")
        self._depth = len(queue.lineage)

    def side(self, leaf: Queue) -> Sequence[Queue]:
        return leaf.lineage[: -self._depth]
