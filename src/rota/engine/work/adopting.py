"""What a job had before the engine heard of it: tasks that have run or are running (A5), and holds."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from rota.engine.room import devices
from rota.engine.work import ledger
from rota.engine.work.claims import make_firm
from rota.engine.work.endings import record_end
from rota.engine.work.holds import Hold, Promise
from rota.engine.work.jobs import Group, JobState
from rota.engine.work.lining import requeue
from rota.engine.work.units import Unit, lacks_minimum
from rota.model.decisions import Adopted
from rota.model.jobs import FoundTask, KeptHold, Progress, split_task_name

if TYPE_CHECKING:
    from rota.engine.state import State


def adopt(state: State, job: JobState, found: FoundTask) -> None:
    """Count a task that is already running, whatever the limits say."""
    name, index = split_task_name(found.task)
    group, node = job.group(name), state.index.nodes.get(found.node)
    if group is None or node is None or not group.is_waiting(index):
        return
    gpus = devices.for_found_task(node.loads, group.shape.gpu) if found.gpus is None else found.gpus
    run = ledger.seat(state, group, index, node, gpus, state.now if found.started_at is None else found.started_at)
    ledger.begin(state, run)
    if not state.lanes.is_positive(node.room):
        state.index.overdrawn = True
    for hold in {claim.hold: None for claim in node.claims}:
        hold.stale = True
    if found.stops_at is not None:
        ledger.stop(state, run, found.stops_at)
    elif job.spec.booking is not None:
        state.slots.take_in(run)
    state.decisions.append(Adopted(job.id, job.queue.path, run.name, node.name, gpus))


def catch_up(state: State, job: JobState, progress: Progress) -> None:
    for task, outcome in progress.ended.items():
        name, index = split_task_name(task)
        if (group := job.group(name)) and group.is_waiting(index):
            group.take(index)
            record_end(group, task, outcome)
            if group.done:
                job.begun_by = job.serial
    for found in progress.running:
        adopt(state, job, found)
    if progress.waiting_since is not None:
        job.waiting_since = progress.waiting_since
    if progress.lapses:
        job.remembers().lapses, job.remembers().no_hold_until = progress.lapses, progress.no_hold_until


def restore_holds(state: State, job: JobState, kept: tuple[KeptHold, ...]) -> None:
    for each in kept:
        if each.firm:
            _restore_firm(state, job, each)
    for each in kept:
        if not each.firm and job.kind:
            job.hold = Hold(job, job.units[0], each.made_at, place=each.seniority, stale=True)
            job.queue.holds.append(job.hold)
            state.holds.append(job.hold)
            state.holds.sort(key=lambda hold: hold.place)
            requeue(state, job)


def _restore_firm(state: State, job: JobState, kept: KeptHold) -> None:
    promises, counts = [], Counter[Group]()
    for task, node in kept.firm:
        name, index = split_task_name(task)
        if (group := job.group(name)) is None or node not in state.index.nodes:
            return
        promises.append(Promise(group, index, state.index.nodes[node]))
        counts[group] += 1
    unit = Unit(job, tuple(counts.items()), minimum=lacks_minimum(job))
    booked = job in state.booked
    hold = Hold(job, unit, kept.made_at, start=kept.start, booked=booked, not_before=(kept.start or 0) if booked else 0)
    hold.pinned = booked or any(task in job.runs for task, _ in kept.firm)
    make_firm(state, hold, promises)
    requeue(state, job)
