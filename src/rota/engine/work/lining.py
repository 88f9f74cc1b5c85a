"""Keeps each job where the next round will look for it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rota.engine.queues.line import Kind
from rota.engine.queues.order import job_key
from rota.engine.room.shapes import Need, need_for
from rota.engine.work.claims import drop_hold
from rota.engine.work.jobs import JobState
from rota.engine.work.units import Unit, next_units

if TYPE_CHECKING:
    from rota.engine.state import State


def requeue(state: State, job: JobState) -> None:
    """Call after anything that may have changed a job's next units, or its place in line."""
    step_out(state, job)
    units = job.units = next_units(job)
    offered = units if units and not (job.awaits or job.refusal or job.cancelled or _backs_off(state, job)) else ()
    if job.spec.booking is not None and offered and state.slots.any_left(job.spec.booking):
        state.booked[job] = None
        offered = ()
    if job.hold and job.hold.unit not in offered:
        drop_hold(state, job.hold)
    if not offered:
        return
    if not job.plain and any(unit.daemon for unit in offered):
        state.daemons[job] = None
        if all(unit.daemon for unit in offered):
            return
    queue = job.queue
    if not queue.line.add(job, job_key(state, job), _kind(state, job)) or queue not in state.waiting_queues:
        state.look_again = True
    state.waiting_queues[queue] = None


def keeps_its_place(state: State, job: JobState) -> bool:
    """Whether the start or the end of one task has surely left a job as it was in line, which saves a `requeue`."""
    if not (job.plain and job.kind and job.groups[0].waiting) or job.ceilings or job.cancelled or job.firm:
        return False
    return not (job.spec.min or job.groups[0].spec.min or job.queue.order == "fair" or state.hooks.job_rank)


def step_out(state: State, job: JobState) -> None:
    if job.kind:
        job.queue.line.remove(job)
    if not job.plain or job.memory:
        state.daemons.pop(job, None)
        state.booked.pop(job, None)
        state.backing_off.pop(job, None)


def _backs_off(state: State, job: JobState) -> bool:
    if job.memory is None or job.memory.retry_at <= state.now:
        return False
    state.backing_off[job] = None
    return True


def _kind(state: State, job: JobState) -> Kind:
    units, spec = job.units, job.spec
    if job.hold or job.firm:
        return Kind(job, (), (), spec.priority, spec.may_preempt)
    if job.memory or len(units) > 1 or (job.runs and not job.plain):  # It is like no other.
        needs, requests = tuple([_greatest_need(state, unit) for unit in units]), tuple([u.request for u in units])
        return Kind(job, needs, requests, max(spec.priority, *(unit.priority for unit in units)), spec.may_preempt)
    unit = units[0]
    group, count = unit.parts[0]
    if job.plain:
        need = need_for(group.shape, count, None)
        parts: object = need, group.evictable
    else:
        need = _greatest_need(state, unit)
        parts = (spec.same, *((g.shape, n, g.evictable, g.spec.one_per_node) for g, n in unit.parts))
    limits = (job.ceilings, job.counted) if job.ceilings else None
    signature = (parts, spec.priority, unit.priority, spec.may_preempt, limits)
    return Kind(signature, (need,), (unit.request,), max(spec.priority, unit.priority), spec.may_preempt)


def _greatest_need(state: State, unit: Unit) -> Need:
    group, count = max(unit.parts, key=lambda part: state.tree.scale.share(part[0].shape.request.vector * part[1]))
    return need_for(group.shape, count, unit.job.spec.same)
