"""Which holds a unit must respect, and which give way to it (H4)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rota.engine.queues.entitlements import may_be_within, within_entitlement
from rota.engine.queues.order import priority_seen
from rota.engine.work.holds import Hold
from rota.engine.work.units import Unit

if TYPE_CHECKING:
    from rota.engine.state import State


class Precedence:
    """Answers `Binds` for one unit, remembering each answer: make a new one after anything has started."""

    __slots__ = ("_known", "_own", "_ranked", "_state", "_unit")

    def __init__(self, state: State, unit: Unit) -> None:
        self._state, self._unit = state, unit
        self._own = hold if (hold := unit.job.hold) and hold.unit is unit else None
        self._ranked = state.ranked_queues
        self._known: dict[Hold, bool] = {}

    def __call__(self, hold: Hold) -> bool:
        if hold.promises:
            return True
        job = self._unit.job
        if hold.job is job or (self._own and hold.place > self._own.place):
            return False
        if not self._ranked:
            return hold.job.queue is not job.queue or hold.job.spec.priority >= job.spec.priority
        if (binds := self._known.get(hold)) is None:
            binds = self._known[hold] = not outranks(self._state, self._unit, hold.unit)
        return binds


def respects_every_hold(state: State, unit: Unit) -> bool:
    job = unit.job
    if job.hold or unit.daemon or state.ranks_across_leaves:
        return False
    outranked = [hold for hold in job.queue.holds if hold.job.spec.priority < job.spec.priority]
    return not (outranked or (state.contested and may_be_within(state, job.queue, [unit.request])))


def outranks(state: State, unit: Unit, held: Unit) -> bool:
    mine, theirs = unit.job.queue, held.job.queue
    priority, held_priority = unit.job.spec.priority, held.job.spec.priority
    if mine is theirs:
        if priority > held_priority:
            return True
        if not state.contested:
            return False
        my_side = their_side = mine.lineage[:1]
    elif state.ranked_queues:
        my_side, their_side = mine.side(theirs), theirs.side(mine)
        if priority_seen(state, my_side, priority) > priority_seen(state, their_side, held_priority):
            return True
    else:
        return False
    return within_entitlement(state, my_side, unit) and not within_entitlement(state, their_side, held)


def firm_only(hold: Hold) -> bool:
    return hold.firm


def daemons_only(hold: Hold) -> bool:
    return hold.firm and hold.unit.daemon


def daemons_and_bookings_only(hold: Hold) -> bool:
    return hold.firm and (hold.unit.daemon or hold.booked)
