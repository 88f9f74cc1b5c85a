"""Keeps work that could not be evicted out of the way of slots and drains (B9)."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from rota.engine.room.nodes import Beside, NodeState, total_request
from rota.engine.room.vectors import Vector
from rota.engine.work.holds import Hold, Parts, total_of
from rota.engine.work.jobs import Group, Run
from rota.engine.work.units import Unit
from rota.model.bookings import Piece
from rota.model.units import FOREVER, GPU, ONE, Millis

if TYPE_CHECKING:
    from rota.engine.state import State


def shielded_until(state: State, group: Group, start: Millis) -> Millis:
    """The first time at which such a task, started then, could be gone if a slot needed its room."""
    job, end = group.job, group.shape.end(start)
    mates = job.groups if not job.plain and job.spec.restart_together and job.is_gang() else [group]
    if job.queue.shields_tasks or not all(mate.evictable for mate in mates):
        return end
    return min(end, start + job.queue.min_runtime + state.grace(group)) if job.queue.min_runtime else start


class Stay(NamedTuple):
    """A task that runs, or whose victims are stopping, and until when it could not be gone."""

    group: Group
    node: NodeState
    gpus: tuple[int, ...]
    until: Millis
    booking: str | None  # If it runs in a piece.


def stays(state: State, runs: Iterable[Run], holds: Iterable[Hold]) -> Iterator[Stay]:
    for run in runs:
        until = run.ends_by if run.stopping else min(shielded_until(state, run.group, run.started_at), run.ends_by)
        yield Stay(run.group, run.node, run.gpus, until, run.job.spec.booking if run.booked else None)
    for hold in holds:
        for group, _, node in hold.promises:
            begins = max(hold.start or 0, state.now)
            if (until := shielded_until(state, group, begins)) > begins:
                yield Stay(group, node, (), until, hold.job.spec.booking if hold.booked else None)


class Slots:
    def __init__(self, state: State) -> None:
        self._state = state
        self._ends: dict[NodeState | None, list[Millis]] = {}
        self.inside: dict[Run, None] = {}  # Includes every task that runs in a piece.

    def refresh(self) -> None:
        self._ends.clear()

    def any(self) -> bool:
        return bool(self._state.calendar or self._state.drains)

    def any_left(self, booking: str) -> bool:
        calendar, now = self._state.calendar, self._state.now
        return calendar.next_slot(booking, now) is not None or bool(calendar.pieces_of(booking, now, now + 1))

    def load(self, pieces: Iterable[Piece], time: Millis) -> Vector:
        pack = self._state.lanes.pack
        return sum(pack(piece.resources) * piece.count for piece in pieces if piece.start <= time < piece.end)

    def tasks_in(self, booking: str, node: NodeState, time: Millis) -> Beside:
        """What runs in a booking's pieces on a node at that time, or is about to."""
        running = (run for run in node.runs if run.booked and run.job.spec.booking == booking and run.ends_by > time)
        coming = (claim for claim in node.claims if claim.hold.booked and claim.hold.job.spec.booking == booking)
        return [*((run.shape, 1) for run in running), *((claim.shape, claim.count) for claim in coming)]

    def taken(self, booking: str, node: NodeState, time: Millis) -> Vector:
        return total_request(self.tasks_in(booking, node, time))

    def take_in(self, run: Run) -> None:
        """A task that was found running belongs to the slot in which it started, if it still fits there."""
        now, booking = self._state.now, run.job.spec.booking or ""
        pieces = self._state.calendar.pieces_on(run.node.name, now, now + 1)
        run.booked = any(piece.booking == booking and piece.start <= run.started_at for piece in pieces)
        self.inside[run] = None

    def is_drained(self, node: NodeState, unit: Unit) -> bool:
        now = self._state.now
        return not unit.daemon and any(start <= now < end for start, end in self._drains(node))

    def seats(self, node: NodeState, group: Group, start: Millis, pencilled: Parts) -> int:
        """How many such tasks may start here at that time."""
        state = self._state
        if not self.any():
            return FOREVER
        until = shielded_until(state, group, start)
        stoppable = min(group.shape.end(start), max(until, start + state.grace(group) + 1))
        for begins, ends in self._drains(node):
            if begins < stoppable and start < ends:
                state.wake_at(ends)
                return 0
        if node.name not in state.calendar.booked_nodes():
            return FOREVER
        seats = self._beside_awaited(node, group, start) if start > state.now + state.grace() else FOREVER
        pieces = state.calendar.pieces_on(node.name, start, until) if until > start else []
        pieces = [piece for piece in pieces if piece.booking != group.job.spec.booking]
        for time in sorted({max(piece.start, start) for piece in pieces}):
            active = [piece for piece in pieces if piece.start <= time < piece.end]
            seats = min(seats, self._beside_slots(node, group, time, active, pencilled))
            if not seats:
                state.wake_for_slot(min(piece.end for piece in active))
                break
        return seats

    def would_evict(self, node: NodeState, group: Group) -> bool:
        """Whether a drain, or a slot that is used in full, would cut the task short."""
        state, end = self._state, group.shape.end(self._state.now)
        if any(begins < end for begins, _ in self._drains(node)):
            return True
        pieces = (
            state.calendar.pieces_on(node.name, state.now, end) if node.name in state.calendar.booked_nodes() else []
        )
        for time in {max(piece.start, state.now) for piece in pieces}:
            inside = sum(run.shape.request.vector for run in node.runs if run.booked and run.ends_by > time)
            if not group.shape.request.fit_in(node.room_at(time) + inside - self.load(pieces, time)):
                return True
        return False

    def spares_every_max(self, unit: Unit, start: Millis) -> bool:
        """Whether the unit, as far as it cannot be evicted, leaves slots their room under its queues' `max`."""
        state, job = self._state, unit.job
        until = max(shielded_until(state, group, start) for group, _ in unit.parts) if state.calendar else start
        if until <= start:
            return True
        pieces = [piece for piece in state.calendar.pieces(start, until) if piece.booking != job.spec.booking]
        for ceiling in (ceiling for ceiling in job.ceilings if ceiling.holder is None):
            under = [piece for piece in pieces if f"{piece.queue}.".startswith(f"{ceiling.path}.")]
            jobs = [other for other in state.jobs.values() if ceiling in other.ceilings] if under else []
            below = [stay for other in jobs for stay in stays(state, other.runs.values(), other.firm)]
            for time in sorted({max(piece.start, start) for piece in under}):
                active = [piece for piece in under if piece.start <= time < piece.end]
                room = ceiling.limit.vector - self.load(active, time) - _total(self._immovable(below, time, active))
                if ceiling.lacks(unit.request, room):
                    state.wake_for_slot(min(piece.end for piece in active))
                    return False
        return True

    def next_opening(self, node: NodeState | None, after: Millis) -> Millis:
        """The next end of a slot or a drain, on one node or on any. Repeats are followed for one full cycle."""
        if not self.any():
            return FOREVER
        if (ends := self._ends.get(node)) is None:
            calendar, now = self._state.calendar, self._state.now
            pieces = calendar.pieces_on(node.name, now, FOREVER) if node else calendar.pieces(now, FOREVER)
            drains = self._drains(node) if node else []
            ends = self._ends[node] = sorted({piece.end for piece in pieces} | {end for _, end in drains})
        return next((end for end in ends if end > after), FOREVER)

    def nodes(self) -> list[NodeState]:
        names = [*self._state.calendar.booked_nodes(), *(drain.node for drain in self._state.drains)]
        return [node for name in names if (node := self._state.index.nodes.get(name))]

    def _drains(self, node: NodeState) -> list[tuple[Millis, Millis]]:
        return [(drain.start, drain.end or FOREVER) for drain in self._state.drains if drain.node == node.name]

    def _beside_awaited(self, node: NodeState, group: Group, start: Millis) -> int:
        """A hold is not planned into a slot for which jobs are already waiting (H2)."""
        awaited = {job.spec.booking for job in self._state.booked} - {group.job.spec.booking}
        pieces = self._state.calendar.pieces_on(node.name, start, start + 1) if awaited else []
        load = self.load([piece for piece in pieces if piece.booking in awaited], start)
        return group.shape.request.times_in(node.capacity - load) if load else FOREVER

    def _beside_slots(
        self, node: NodeState, group: Group, time: Millis, active: Sequence[Piece], pencilled: Parts
    ) -> int:
        here = stays(self._state, node.runs, {claim.hold: None for claim in node.claims})
        staying = self._immovable((stay for stay in here if stay.node is node), time, active)
        room = node.capacity - self.load(active, time) - _total(staying) - total_of(pencilled)
        seats = group.shape.request.times_in(room)
        if group.shape.gpu and (booked := sum(piece.resources.get(GPU, 0) * piece.count for piece in active)):
            # A share that cannot be evicted spoils its whole device for a slot.
            spoilt = len({device for stay in staying for device in stay.gpus})
            spoilt += sum(-(stay.group.shape.gpu // -ONE) for stay in staying if not stay.gpus)
            devices = len(node.loads) - spoilt + booked // -ONE
            seats = min(seats, max(devices, 0) // -(group.shape.gpu // -ONE))
        return seats

    def _immovable(self, stays: Iterable[Stay], time: Millis, active: Sequence[Piece]) -> list[Stay]:
        """Those that will be shielded at that time, other than in the slots that are then on."""
        bookings = {piece.booking for piece in active}
        return [stay for stay in stays if stay.until > time and stay.booking not in bookings]


def _total(stays: Iterable[Stay]) -> Vector:
    return sum(stay.group.shape.request.vector for stay in stays)
