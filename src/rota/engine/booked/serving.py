"""Starts booked jobs in their slots, and clears the room for them (B8, B9)."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rota.engine.evicting.handover import hand_over
from rota.engine.evicting.rule import Rule
from rota.engine.evicting.search import find_victims
from rota.engine.pausing import at_once
from rota.engine.placing.fit import Fit
from rota.engine.placing.precedence import firm_only
from rota.engine.placing.starting import start_within
from rota.engine.room import devices
from rota.engine.room.nodes import NodeState
from rota.engine.room.vectors import Amounts
from rota.engine.work.holds import Parts, shapes_of, total_of
from rota.engine.work.jobs import Group, JobState, Run, by_priority
from rota.engine.work.lining import requeue
from rota.engine.work.units import Unit
from rota.model.units import FOREVER, GPU, ONE, Millis

if TYPE_CHECKING:
    from rota.engine.state import State


class Pieces:
    """What one booking has on each node at one time."""

    def __init__(self, state: State, booking: str, time: Millis) -> None:
        self._state, self._booking, self._time = state, booking, time
        totals: dict[NodeState, Counter[str]] = {}
        self.end, self._has_shares = None, False
        for piece in state.calendar.pieces_of(booking, time, time + 1):
            if node := state.index.nodes.get(piece.node):
                totals.setdefault(node, Counter()).update({n: a * piece.count for n, a in piece.resources.items() if a})
            self._has_shares |= 0 < piece.resources.get(GPU, 0) < ONE
            self.end = min(piece.end, self.end or piece.end)
        self.on_node: dict[NodeState, Amounts] = {node: state.lanes.amounts(total) for node, total in totals.items()}

    def seats(self, node: NodeState, group: Group, pencilled: Parts) -> int:
        """Only the resources that the pieces name are counted, and a task must request one of them."""
        if (booked := self.on_node.get(node)) is None:
            return 0
        named = {name: amount for name, amount in group.shape.request.resources.items() if name in booked.resources}
        taken = self._state.slots.taken(self._booking, node, self._time)
        taken += total_of(pencilled)
        seats = self._state.lanes.amounts(named).times_in(booked.vector - taken) if named else 0
        if seats and group.shape.gpu and GPU in named:
            return min(seats, self._on_devices(node, group, pencilled))
        return seats

    def _on_devices(self, node: NodeState, group: Group, pencilled: Parts) -> int:
        """Shares must fit in the booking device by device, or they would spoil a device of the next one (L3)."""
        if self._has_shares:
            return FOREVER  # The calendar has packed those itself.
        loads = [0] * (self.on_node[node].resources[GPU] // ONE)
        others = [*self._state.slots.tasks_in(self._booking, node, self._time), *shapes_of(pencilled)]
        requests = [shape.gpu for shape, count in others if shape.gpu for _ in range(count)]
        return devices.seats(loads, group.shape.gpu) if devices.pack(loads, requests) else 0

    def covers(self, node: NodeState) -> bool:
        """Whether all the tasks that run in the booking on this node still fit in it."""
        booked = self.on_node.get(node)
        return booked is not None and not booked.exceeded_by(self._state.slots.taken(self._booking, node, self._time))


def end_slots(state: State) -> None:
    """When a slot ends, its tasks go on as ordinary tasks. Where it only shrinks, the youngest do, if evictable."""
    slots, known = state.slots, dict[str, Pieces]()
    for run in sorted(slots.inside, key=lambda run: (not run.group.evictable, -run.serial)):
        booking = run.job.spec.booking or ""
        if run.booked and (pieces := known.get(booking)) is None:
            pieces = known[booking] = Pieces(state, booking, state.now)
            state.wake_for_slot(pieces.end or 0)
        if run.booked and not known[booking].covers(run.node):
            run.booked = False
            state.index.restored(run.node)
        if not run.booked:
            del slots.inside[run]


def serve_bookings(state: State) -> None:
    for job in sorted(state.booked, key=by_priority):
        booking = job.spec.booking or ""
        if not state.slots.any_left(booking):
            requeue(state, job)
            continue
        _serve(state, job, state.now)
        if (begins := state.calendar.next_slot(booking, state.now)) is not None:
            notice = _notice(state, Pieces(state, booking, begins))
            state.wake_for_slot(begins if begins - notice <= state.now else begins - notice)
            if begins - notice <= state.now:
                _serve(state, job, begins)


def _notice(state: State, pieces: Pieces) -> Millis:
    """How long before a slot its borrowers must be told to go."""
    return max([state.grace(), *(state.grace(run.group) for node in pieces.on_node for run in node.runs)])


def _serve(state: State, job: JobState, begins: Millis) -> None:
    booking = job.spec.booking or ""
    pieces = Pieces(state, booking, begins)
    cleared = max(begins, state.now + state.grace())
    later = pieces if cleared == begins else Pieces(state, booking, cleared)
    state.wake_for_slot(pieces.end or 0)
    while pieces.on_node and job in state.booked:
        state.effort += 1
        started = begins == state.now and not job.awaits_minimum() and any(_start(state, u, pieces) for u in job.units)
        if not started and not any(_clear(Fit(state, unit, cleared, later.seats), later, begins) for unit in job.units):
            break


def _start(state: State, unit: Unit, pieces: Pieces) -> bool:
    def nodes(group: Group) -> Sequence[NodeState]:
        return [node for node in pieces.on_node if node in state.index.pool(group.shape).nodes]

    return start_within(Fit(state, unit, state.now, pieces.seats), nodes)


def _clear(fit: Fit, pieces: Pieces, begins: Millis) -> bool:
    state, unit = fit.state, fit.unit
    if any(sum(pieces.seats(node, group, ()) for node in pieces.on_node) < count for group, count in unit.parts):
        return False
    # A unit whose victims are already stopping loses its room to a booking only as a last resort (P6).
    for binds in (firm_only, fit.binds) if state.firm_holds else (fit.binds,):
        fit.binds = binds
        if found := at_once(find_victims(fit, _ForBooking(state, unit.job, fit.start), pieces.on_node)):
            break
    else:
        return False
    for run in found.takings.runs:
        if run.job.memory:
            run.job.memory.victims.pop(run.name, None)  # P10.
    return hand_over(fit, found, not_before=begins)


class _ForBooking(Rule):
    def __init__(self, state: State, job: JobState, cleared: Millis) -> None:
        super().__init__(state, "booking", job)
        self._cleared = cleared
        self._pieces: dict[str, Pieces] = {}

    def is_booked(self, run: Run) -> bool:
        """A task may be told to go from a slot that will have ended when its grace has."""
        if not run.booked:
            return False
        booking = run.job.spec.booking or ""
        if booking not in self._pieces:
            self._pieces[booking] = Pieces(self.state, booking, self._cleared)
        return self._pieces[booking].covers(run.node)
