"""The one question behind starts, holds and evictions: is there room for this unit, from this time on?"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from typing import TYPE_CHECKING

from rota.engine.placing.layouts import Candidates, layouts
from rota.engine.placing.obstacles import has_peer
from rota.engine.placing.precedence import Precedence, daemons_and_bookings_only, daemons_only
from rota.engine.queues.ceilings import Ceiling
from rota.engine.room.nodes import NodeState
from rota.engine.room.timeline import Binds
from rota.engine.room.vectors import Mask, Vector
from rota.engine.work.holds import Layout, Parts, shapes_of, total_of
from rota.engine.work.jobs import Group, Run
from rota.engine.work.units import Unit
from rota.model.units import Millis

if TYPE_CHECKING:
    from rota.engine.state import State

Allowed = Callable[[NodeState, Group, Parts], int]


class Fit:
    """Room on the timeline, where a task that is being stopped counts as gone once its grace is over.

    `pieces` confines a booked unit to its booking.
    """

    __slots__ = ("binds", "ceilings", "pieces", "start", "state", "unit")

    def __init__(self, state: State, unit: Unit, start: Millis, pieces: Allowed | None = None) -> None:
        self.state, self.unit, self.start, self.pieces = state, unit, start, pieces
        self.ceilings = unit.job.ceilings
        self.binds: Binds
        if unit.daemon:
            self.binds, self.ceilings = daemons_only, ()
        elif pieces:
            self.binds = daemons_and_bookings_only
            self.ceilings = tuple(ceiling for ceiling in self.ceilings if ceiling.holder is None)
        else:
            self.binds = Precedence(state, unit)

    def seats(self, node: NodeState, group: Group, pencilled: Parts = (), victims: Collection[Run] = ()) -> int:
        seats = node.seats(group.shape, self.start, self.binds, victims, shapes_of(pencilled))
        if seats and group.spec.one_per_node:
            seats = 0 if has_peer(node, group) or any(other is group for other, _ in pencilled) else 1
        if seats and self.pieces:
            seats = min(seats, self.pieces(node, group, pencilled))
        if seats and self.state.particular and not self.unit.daemon:
            seats = min(seats, self.state.slots.seats(node, group, self.start, pencilled))
        return seats

    def seats_now(self, node: NodeState, group: Group, pencilled: Parts = ()) -> int:
        """For a real start, which cannot count on a task that should have stopped but has not."""
        seats = self.seats(node, group, pencilled)
        if seats and node.ending:
            return min(seats, node.seats_now(group.shape, shapes_of(pencilled)))
        return seats

    def layouts(self, candidates: Candidates, *, now: bool = False) -> Iterator[Layout]:
        return layouts(self.state, self.unit, candidates, self.seats_now if now else self.seats)

    def roomy_nodes(self, group: Group) -> Iterator[NodeState]:
        return self.state.index.ranked(group.shape)

    def lacks_under(self, ceiling: Ceiling) -> Mask:
        lacking = 0
        for _, room in self.room_under(ceiling):
            lacking |= ceiling.lacks(self.unit.request, room)
        return lacking

    def room_under(self, ceiling: Ceiling, *, evicting: bool = False) -> list[tuple[Millis, Vector]]:
        """At each of its low points while the unit would run."""
        claims = ceiling.claims_during(self.start, self.unit.end(self.start), self.binds) if ceiling.claims else ()
        self.state.effort += len(claims) // 32
        points = ceiling.low_points(self.start, claims, evicting=evicting)
        return [(time, room + self._ended_by(time) if time > self.start else room) for time, room in points]

    def _ended_by(self, time: Millis) -> Vector:
        """What the unit's shorter tasks will have given back."""
        return total_of([part for part in self.unit.parts if part[0].shape.end(self.start) <= time])

    def under_ceilings(self) -> bool:
        if any(self.lacks_under(ceiling) for ceiling in self.ceilings):
            return False
        return not self.ceilings or self.state.slots.spares_every_max(self.unit, self.start)

    def under_ceilings_now(self) -> bool:
        for ceiling in self.ceilings:
            if ceiling.lacks(self.unit.request, ceiling.room):
                return False
            if not (self.pieces or self.unit.job.counted or ceiling.admits_a_job()):
                return False
        return self.under_ceilings()
