"""Starting a unit now, whole or not at all (G1)."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from rota.engine.placing.choosing import choose_devices, choose_seat
from rota.engine.placing.fit import Fit
from rota.engine.placing.layouts import Candidates, layouts, packing_orders
from rota.engine.placing.precedence import Precedence, respects_every_hold
from rota.engine.placing.trial import Trial
from rota.engine.room.nodes import NodeState
from rota.engine.room.shapes import need_for
from rota.engine.room.timeline import Binds
from rota.engine.work import ledger
from rota.engine.work.claims import displace, drop_hold
from rota.engine.work.holds import Layout
from rota.engine.work.jobs import Group, Run
from rota.engine.work.lining import keeps_its_place, requeue
from rota.engine.work.units import Unit
from rota.model.decisions import Start

if TYPE_CHECKING:
    from rota.engine.state import State


def try_start(state: State, unit: Unit) -> bool:
    job = unit.job
    if job.plain and unit.size == 1 and not (job.ceilings or state.particular):
        # Most starts are of one task, on the best node.
        group = unit.parts[0][0]
        shape = group.shape
        if state.finder.was_just_full(shape) and not _may_find_room(state, unit):
            return False
        if (node := state.index.best(shape)) is None:
            return False
        if not (node.claims or job.hold or shape.gpu):
            launch(state, ledger.seat(state, group, group.first_waiting(), node, (), state.now))
            if not group.waiting or unit.minimum or job.queue.order == "fair":
                requeue(state, job)
            return True
        binds = Precedence(state, unit)
        if node.seats(shape, state.now, binds) and (gpus := choose_devices(state, node, group, binds)) is not None:
            _commit(state, unit, [ledger.seat(state, group, group.first_waiting(), node, gpus, state.now)], binds)
            return True
        if len(state.index.nodes) == 1:
            return False
    elif unit.size > 1 and not (state.has_free(unit.request) and _may_find_room(state, unit)):
        return False
    fit = Fit(state, unit, state.now)
    return start_within(fit, fit.roomy_nodes)


def start_within(fit: Fit, candidates: Candidates) -> bool:
    if (runs := _seat_unit(fit, candidates)) is None:
        return False
    _commit(fit.state, fit.unit, runs, fit.binds)
    return True


def _may_find_room(state: State, unit: Unit) -> bool:
    despite_holds = not respects_every_hold(state, unit)
    for group, count in unit.parts:
        need = need_for(group.shape, count, unit.job.spec.same)
        if not state.finder.has_room(need, state.now, despite_holds=despite_holds):
            return False
    return True


def _commit(state: State, unit: Unit, runs: list[Run], binds: Binds) -> None:
    job = unit.job
    hold = job.hold if job.hold and job.hold.unit is unit else None
    as_planned = hold is not None and hold.start == state.now and _follows(runs, hold.layout)
    if hold:
        drop_hold(state, hold, opens_room=not as_planned)
    if state.holds and not as_planned:
        displace(state, [*{run.node: None for run in runs}, *job.ceilings], binds)
    for run in runs:
        launch(state, run)
    if hold or not keeps_its_place(state, job):
        requeue(state, job)


def _seat_unit(fit: Fit, candidates: Candidates) -> list[Run] | None:
    """Seat every task of the unit, or none."""
    state, unit = fit.state, fit.unit
    if fit.ceilings and not fit.under_ceilings_now():
        return None
    if unit.size == 1 and unit.job.spec.same is None:
        group = unit.parts[0][0]
        return _seat_tasks(fit, [(group, candidates(group))])
    if not state.has_free(unit.request):
        return None
    state.effort += unit.size
    # A layout on paper is cheap, and rules out most gangs that cannot start before any task is seated.
    for layout in layouts(state, unit, candidates, fit.seats_now):
        if state.particular or not state.index.order.sticky:
            runs = _seat_tasks(fit, _one_by_one(fit, candidates, layout))
            if runs is not None:
                return runs
        as_laid = ((group, [node]) for node, parts in layout.items() for group, count in parts for _ in range(count))
        if (runs := _seat_tasks(fit, as_laid)) is not None:
            return runs
    return None


def launch(state: State, run: Run) -> None:
    job = run.job
    ledger.begin(state, run)
    state.decided_at = state.effort
    if run.booked:
        state.slots.inside[run] = None
    state.decisions.append(Start(job.id, job.queue.path, run.name, run.node.name, run.gpus))


def _seat_tasks(fit: Fit, tasks: Iterable[tuple[Group, Iterable[NodeState]]]) -> list[Run] | None:
    indexes = {group: iter(group.next_waiting(count)) for group, count in fit.unit.parts}
    with Trial(fit.state) as trial:
        for group, nodes in tasks:
            if (seat := choose_seat(fit, group, nodes)) is None:
                return None
            trial.seat(group, next(indexes[group]), *seat, booked=fit.pieces is not None)
        return trial.commit()


def _one_by_one(fit: Fit, candidates: Candidates, layout: Layout) -> Iterator[tuple[Group, Iterable[NodeState]]]:
    """Each task takes the best node that the ones before it have left, in the layout's `same` domain."""
    label = fit.unit.job.spec.same
    domain = next(iter(layout)).spec.labels.get(label or "")
    for group, count in packing_orders(fit.state, fit.unit)[0]:
        for _ in range(count):
            yield group, (node for node in candidates(group) if label is None or node.spec.labels.get(label) == domain)


def _follows(runs: list[Run], layout: Layout) -> bool:
    if len(runs) == 1:
        return runs[0].node in layout
    left = {(node, group): count for node, parts in layout.items() for group, count in parts}
    for run in runs:
        left[run.node, run.group] = left.get((run.node, run.group), 0) - 1
    return not any(left.values())
