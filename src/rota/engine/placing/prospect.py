"""A unit's prospects on a node, for planning its hold."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from itertools import chain
from typing import TYPE_CHECKING

from rota.engine.placing.choosing import start_refusal
from rota.engine.placing.fit import Fit
from rota.engine.placing.obstacles import has_peer
from rota.engine.room.nodes import NodeState
from rota.engine.room.vacancies import Vacancy
from rota.engine.work.holds import Parts, shapes_of
from rota.engine.work.jobs import Group, Run
from rota.engine.work.units import Unit
from rota.model.units import FOREVER, Millis

if TYPE_CHECKING:
    from rota.engine.state import State


class Prospect(Fit):
    """A `Fit` whose `start` moves along the timeline, on the nodes that filters think worth holding."""

    __slots__ = ("kept",)

    def __init__(self, state: State, unit: Unit) -> None:
        super().__init__(state, unit, state.now)
        self.kept: Collection[NodeState] = hold.layout if (hold := unit.job.hold) else ()

    def seats(self, node: NodeState, group: Group, pencilled: Parts = (), victims: Collection[Run] = ()) -> int:
        seats = super().seats(node, group, pencilled)
        return 0 if seats and self.state.particular and not self._is_worth_holding(node, group) else seats

    def seats_when_cleared(self, node: NodeState, group: Group, pencilled: Parts = ()) -> int:
        state = self.state
        seats = node.seats_when_empty(group.shape, shapes_of(pencilled))
        if seats and group.spec.one_per_node:
            seats = int(not has_peer(node, group))
        if seats and state.particular:
            return (
                min(seats, state.slots.seats(node, group, state.now, ())) if self._is_worth_holding(node, group) else 0
            )
        return seats

    def next_visit(self, node: NodeState, group: Group, after: Millis) -> Millis:
        """The next time at which the node may have a seat that it did not have before."""
        when = node.next_opening(after, group.shape.request)
        return min(when, self.state.slots.next_opening(node, after)) if self.state.particular else when

    def ceilings_open(self, time: Millis) -> Millis:
        """The first time, from this one on, at which the unit fits under all of its limits."""
        self.start = time
        while self.ceilings and time != FOREVER and not self.under_ceilings():
            openings = (ceiling.next_opening(time) for ceiling in self.ceilings)
            time = self.start = min(*openings, self.state.slots.next_opening(None, time))
        return time

    def vacancies(self, group: Group) -> Iterator[Vacancy]:
        """The eligible nodes on which room may appear, and for each the soonest that it could."""
        state = self.state
        pool = state.index.pool(group.shape).nodes
        booked = [(0, node.serial, node) for node in state.slots.nodes()] if state.particular else []
        return (each for each in chain(booked, state.index.vacancies(group.shape.request)) if each[2] in pool)

    def _is_worth_holding(self, node: NodeState, group: Group) -> bool:
        state = self.state
        if not (filters := state.hooks.filters_for(group)):
            return True
        state.effort += len(filters)
        if state.hooks.refusal((each.refuse_hold for each in filters), group, node) is not None:
            return False
        # Waiting for room is no use on a node that has room already, and refuses the task all the same.
        return not node.seats_now(group.shape) or start_refusal(state, group, node) is None
