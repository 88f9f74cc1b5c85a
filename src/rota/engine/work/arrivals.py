"""Jobs come in, or change."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rota.engine.queues.queue import Queue
from rota.engine.work import ledger
from rota.engine.work.adopting import catch_up
from rota.engine.work.claims import dissolve_all
from rota.engine.work.endings import stop_awaiting
from rota.engine.work.jobs import Group, JobState
from rota.engine.work.judging import former_queue, judge
from rota.engine.work.lining import requeue
from rota.engine.work.moving import moving
from rota.model.config import RECOVERED_QUEUE
from rota.model.decisions import Admitted, Rejected
from rota.model.jobs import Job, Progress

if TYPE_CHECKING:
    from rota.engine.state import State


def submit(state: State, spec: Job, progress: Progress | None) -> JobState | None:
    if spec.id in state.jobs:
        return None
    state.serial += 1
    submitted_at = state.now if progress is None or progress.submitted_at is None else progress.submitted_at
    job = new_job(state, spec, state.serial, submitted_at)
    verdict = former_queue(state, progress.queue) if progress and progress.queue else judge(state, job)
    if isinstance(verdict, Rejected):
        if not (progress and progress.running):
            state.decisions.append(verdict)
            if not state.refused_jobs_wait:
                return None
        job.refusal = verdict if state.refused_jobs_wait else None
        verdict = former_queue(state, RECOVERED_QUEUE)
    _settle_in(state, job, verdict)
    ledger.attach(state, job)
    state.jobs[spec.id] = job
    if job.refusal is None:
        state.decisions.append(Admitted(spec.id, verdict.path))
    state.ranked_jobs |= _has_priority(spec)
    state.names_bookings |= spec.booking is not None
    if spec.after:
        job.awaits = frozenset(spec.after)
        for name in dict.fromkeys(spec.after):
            state.dependents.setdefault(name, []).append(job)
    for group in job.groups:
        state.index.order.observe(group.shape, group.waiting)
    if progress:
        catch_up(state, job, progress)
    requeue(state, job)
    return job


def new_job(state: State, spec: Job, serial: int, submitted_at: int) -> JobState:
    job = JobState(spec, serial, submitted_at, state.tree.root)
    job.groups = [Group(job, group, state.shapes.of(group)) for group in spec.tasks]
    job.plain = _is_plain(spec)
    return job


def judge_again(state: State) -> None:
    """Where refused jobs wait, a change to the queues or the calendar may let them in."""
    for job in [job for job in state.jobs.values() if job.refusal] if state.refused_jobs_wait else ():
        if isinstance(verdict := judge(state, job), Rejected):
            job.refusal = verdict
            continue
        with moving(state, [job]):
            job.refusal = None
            _settle_in(state, job, verdict)
        state.decisions.append(Admitted(job.id, job.queue.path))


def update(state: State, job: JobState, spec: Job) -> None:
    if resized := _minimums(spec) != _minimums(job.spec):
        dissolve_all(state, job.firm)
    known = {group.spec.name: group for group in job.groups}
    reranked = spec.priority != job.spec.priority or any(
        group.priority != known[group.name].spec.priority for group in spec.tasks if group.name in known
    )
    state.ranked_jobs |= _has_priority(spec)
    with moving(state, [job], recharge=reranked):
        job.spec, job.plain = spec, _is_plain(spec)
        for wanted in spec.tasks:
            if (group := known.get(wanted.name)) is None:
                job.groups.append(Group(job, wanted, state.shapes.of(wanted)))
            else:
                group.revise(wanted)
        for name in (job.awaits or frozenset()).difference(spec.after):
            stop_awaiting(state, job, name)
        if reranked:
            job.units = ()
    for run in job.runs.values() if reranked or resized else ():  # A census may have counted them on the old terms.
        state.index.restored(run.node)


def _settle_in(state: State, job: JobState, queue: Queue) -> None:
    known = state.tree.queues.get(queue.path)
    if known is None:
        state.tree.adopt(queue)
    elif known is not queue and known.config != queue.config:
        with moving(state, [other for other in state.jobs.values() if other.queue is known]):
            state.tree.amend(known, queue.config)
    job.queue = known or queue


def _minimums(spec: Job) -> tuple[int, list[int]]:
    return spec.min, [group.min for group in spec.tasks if group.min]


def _has_priority(spec: Job) -> bool:
    return bool(spec.priority) or any([group.priority for group in spec.tasks])


def _is_plain(spec: Job) -> bool:
    if len(spec.tasks) != 1 or spec.same is not None or spec.booking is not None:
        return False
    group = spec.tasks[0]
    return not group.one_per_node and group.required_node is None and group.max_running is None
