"""What stops a unit other than a lack of room. Such a unit gets no hold, and evicts nothing (H1)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rota.engine.placing.layouts import layouts
from rota.engine.queues.ceilings import Ceiling
from rota.engine.room.nodes import NodeState
from rota.engine.work.holds import Parts, shapes_of
from rota.engine.work.jobs import Group, JobState
from rota.engine.work.units import Unit

if TYPE_CHECKING:
    from rota.engine.state import State


def lacks_only_room(state: State, unit: Unit) -> bool:
    if unit.job.ceilings and (full_of_jobs(unit.job) or spent_allowance(unit) or too_low_a_max(unit)):
        return False
    return could_ever_fit(state, unit)


def full_of_jobs(job: JobState) -> Ceiling | None:
    return None if job.counted else next((ceiling for ceiling in job.ceilings if not ceiling.admits_a_job()), None)


def spent_allowance(unit: Unit) -> Ceiling | None:
    return next((c for c in unit.job.ceilings if c.holder and c.lacks(unit.request, c.room)), None)


def too_low_a_max(unit: Unit) -> Ceiling | None:
    """A `max` that was lowered under a unit after it was admitted."""
    return next((c for c in unit.job.ceilings if c.lacks(unit.request, c.limit.vector)), None)


def could_ever_fit(state: State, unit: Unit) -> bool:
    """Whether the nodes could hold the unit if they were empty (A4)."""
    index, job = state.index, unit.job
    beside_its_own = not job.plain and (job.spec.same is not None or any(g.spec.one_per_node for g, _ in unit.parts))
    if len(unit.parts) == 1 and not beside_its_own:
        shape = unit.parts[0][0].shape
        if shape.judged != index.version:
            shape.judged, shape.most = index.version, index.seats_when_empty(shape)
        return unit.size <= shape.most
    # Where its running tasks narrow its choice, the answer is good only for as long as they run.
    fleeting = beside_its_own and bool(job.runs or job.firm)
    if unit.judged != index.version or fleeting:
        found = layouts(state, unit, lambda group: index.pool(group.shape).in_order(), _seats_when_empty)
        unit.judged, unit.could_fit = -1 if fleeting else index.version, next(found, None) is not None
    return unit.could_fit


def _seats_when_empty(node: NodeState, group: Group, pencilled: Parts) -> int:
    seats = node.seats_when_empty(group.shape, shapes_of(pencilled))
    if not group.spec.one_per_node:
        return seats
    return 0 if has_peer(node, group) else min(seats, 1)


def has_peer(node: NodeState, group: Group) -> bool:
    """Whether another task of the group runs on the node, or is about to (G3)."""
    if any(run.group is group and not run.stopping for run in node.runs):
        return True
    return bool(group.promised) and any(p.group is group and p.node is node for h in group.job.firm for p in h.promises)
