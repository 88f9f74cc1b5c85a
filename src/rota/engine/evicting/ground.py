"""The room that a unit would have, with some victims gone."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice, takewhile

from rota.engine.evicting.takings import Takings
from rota.engine.placing.fit import Fit
from rota.engine.placing.layouts import layouts
from rota.engine.placing.precedence import firm_only
from rota.engine.queues.ceilings import Ceiling
from rota.engine.room.nodes import NodeState
from rota.engine.room.timeline import freed_by
from rota.engine.room.vectors import Mask, Vector
from rota.engine.work.holds import Layout, Parts, total_of
from rota.engine.work.jobs import Group, Run
from rota.model.units import Millis


class Ground:
    """`nodes`, where given, are the only ones that the unit may use."""

    def __init__(self, fit: Fit, takings: Takings, nodes: Collection[NodeState] | None) -> None:
        self.fit, self.takings, self.nodes = fit, takings, nodes
        self.state, self.unit, self.rule = fit.state, fit.unit, takings.rule
        self.filtered = any(self.state.hooks.filters_for(group) for group, _ in self.unit.parts)
        self.full: dict[Ceiling, list[tuple[Millis, Vector]]] = {}  # With the room under each, over time.
        self.lacks_under_max: Mask = 0
        for ceiling in fit.ceilings:
            if lacking := fit.lacks_under(ceiling):
                self.full[ceiling] = fit.room_under(ceiling, evicting=True)
                self.lacks_under_max |= lacking
        self._pools = {group: self.state.index.pool(group.shape).nodes for group, _ in self.unit.parts}
        self._lacks: dict[NodeState, Mask] = {}
        self._spare: dict[Group, list[NodeState]] = {}

    def is_usable(self, node: NodeState, group: Group) -> bool:
        return node in self._pools[group] and (self.nodes is None or node in self.nodes)

    def is_of_use(self, node: NodeState) -> bool:
        return any([self.is_usable(node, group) for group in self._pools])

    def seats(self, node: NodeState, group: Group, pencilled: Parts = ()) -> int:
        return self.fit.seats(node, group, pencilled, self.takings.on_node.get(node, ()))

    def lacks(self, node: NodeState) -> Mask:
        """What the unit lacks under a `max`, and for its first task that does not fit on this node."""
        if (lacking := self._lacks.get(node)) is None:
            lacking, fit = self.lacks_under_max, self.fit
            for group, count in self.unit.parts:
                if self.is_usable(node, group):
                    seats = node.seats(group.shape, fit.start, fit.binds) if count > 1 else 0
                    lacking |= node.lacks(group.shape, min(seats + 1, count), fit.start, fit.binds)
            if len(self.unit.parts) > 1 and lacking == self.lacks_under_max:
                lacking |= self.unit.request.lacking_in(node.room_at(fit.start))
            self._lacks[node] = lacking
        return lacking

    def lacked(self, layout: Layout) -> Mask:
        """What the unit lacks, once it is known where its tasks go."""
        lacking = self.lacks_under_max
        for node, parts in layout.items():
            if node in self.takings.on_node:
                room = node.room_at(self.fit.start) - total_of(parts)
                lacking |= self.lacks(node)
                for group, _ in parts:
                    lacking |= group.shape.request.lacking_in(room + group.shape.request.vector)
        return lacking

    def under_max(self, run: Run) -> bool:
        """Whether evicting this task makes room under a `max` that is in the way."""
        return any(c in run.job.ceilings for c in self.full) and bool(run.shape.request.mask & self.lacks_under_max)

    def fits_under_max(self) -> bool:
        request, takings = self.unit.request, self.takings
        for ceiling, points in self.full.items():
            at_most = takings.gone.get(self.state.tree.queues[ceiling.path], 0)
            if any(ceiling.lacks(request, room + at_most) for _, room in points):
                return False
            if ceiling.ending:  # A victim frees nothing for the time after its limit.
                victims = [run for run in takings.runs if ceiling in run.job.ceilings]
                if any(ceiling.lacks(request, room + freed_by(victims, time)) for time, room in points):
                    return False
        return True

    def spare_nodes(self, group: Group) -> list[NodeState]:
        """Nodes with a seat for such a task, now or once those that are stopping are gone, with no more victims."""
        if (found := self._spare.get(group)) is None:
            nodes = chain(self.fit.roomy_nodes(group), self._clearing(group)) if self.nodes is None else self.nodes
            usable = (node for node in nodes if self.is_usable(node, group) and self.fit.seats(node, group))
            enough = None if self.unit.job.spec.same or self.state.hooks.filters else 2 * self.unit.size
            found = self._spare[group] = list(dict.fromkeys(islice(usable, enough)))
        return found

    def open_nodes(self, group: Group) -> list[NodeState]:
        cleared = (node for node in self.takings.on_node if self.is_usable(node, group))
        return list(dict.fromkeys([*self.spare_nodes(group), *cleared]))

    def layout(self) -> Layout | None:
        """Where the whole unit goes with the victims so far, if they are enough and the rule agrees."""
        if self.full and not self.fits_under_max():
            return None
        found = layouts(self.state, self.unit, self.open_nodes, self.seats)
        return next((layout for layout in found if self.is_justified(layout)), None)

    def is_justified(self, layout: Layout) -> bool:
        return self.rule.justifies(self.takings, self.lacked(layout)) and self.rule.settles_for(self.takings, layout)

    def possible_victims(self, node: NodeState) -> list[Run]:
        lacks = self.lacks(node)
        return [run for run in node.runs if run.ends_by > self.fit.start and self.rule.may_take(run, lacks)]

    def _clearing(self, group: Group) -> Iterator[NodeState]:
        state, shape, start = self.state, group.shape, self.fit.start
        if not state.index.timed:
            return
        key = "clearing", shape, start, self.fit.unit.daemon
        census = state.hopes.known(key, state.now) or state.hopes.begin(key)
        binds = self.fit.binds if self.unit.daemon else firm_only

        def seats(node: NodeState) -> int:
            ending = node.ending and shape.request.fit_in(node.room_at(start))
            return node.seats(shape, start, binds) if ending else 0

        def vacant_by_then() -> list[NodeState]:
            return [each[2] for each in takewhile(lambda each: each[0] <= start, state.index.vacancies(shape.request))]

        census.update(state.index, vacant_by_then, seats)
        yield from list(census.seats)


def leaving(node: NodeState, by: Millis) -> Sequence[Run]:
    return [run for run in node.runs if run.ends_by <= by]
