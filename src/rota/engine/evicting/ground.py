"""The room that a unit would have, with some victims gone."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import chain, islice

from rota.engine.evicting.hopes import Census
from rota.engine.evicting.takings import Takings
from rota.engine.placing.fit import Fit
from rota.engine.placing.layouts import layouts
from rota.engine.placing.precedence import firm_only
from rota.engine.queues.ceilings import Ceiling
from rota.engine.room.nodes import NodeState
from rota.engine.room.timeline import Binds, freed_by
from rota.engine.room.vectors import Mask, Vector
from rota.engine.work.holds import Layout, Parts, total_of
from rota.engine.work.jobs import Group, Run
from rota.engine.work.stopping import stands_together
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
        return (self.nodes is None or node in self.nodes) and any([node in pool for pool in self._pools.values()])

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

    def seats_at_best(self, node: NodeState, group: Group, binds: Binds) -> int:
        """No set of victims gives more seats than this, until something on the node or a binding hold changes."""
        if not self.is_usable(node, group):
            return 0
        rule, request, start = self.rule, group.shape.request, self.fit.start
        leaves, wanted = rule.leaves(), [(run, run.job) for run in node.runs if run.ends_by > start]
        self.state.effort += 1
        if not request.fit_in(
            node.room_at(start) + sum([r.shape.request.vector for r, j in wanted if j.queue in leaves])
        ):
            return 0
        lacks = request.mask if self.unit.size > 1 or self.full else node.lacks(group.shape, 1, start, firm_only)
        victims = [
            run
            for run, job in wanted
            if rule.may_take(run, lacks if self.unit.size == 1 and not self.full else 0)
            or (job.queue in leaves and stands_together(self.state, job) and rule.shield(run) is None)
        ]
        return node.seats(group.shape, start, binds, victims)

    def is_hopeless(self) -> bool:
        """Whether the census that an earlier search left shows too few seats."""
        return self._consult_censuses(begin=False)

    def leave_a_census(self) -> None:
        """Counting every node is dear, so it begins only once a search has failed."""
        self._consult_censuses(begin=True)

    def _consult_censuses(self, *, begin: bool) -> bool:
        if self.rule.key is None or self.nodes is not None:
            return False
        state = self.state
        lasting = firm_only if self.fit.pieces is None else self.fit.binds
        for group, count in self.unit.parts:
            key = self.rule.key, group.shape, self.unit.size > 1 or bool(self.full), state.index.version
            census = state.hopes.known(key, state.now) or (state.hopes.begin(key) if begin else None)
            if census is None:
                continue
            census.update(state.index, self._pools[group].keys, partial(self.seats_at_best, group=group, binds=lasting))
            census.expires = min(census.expires, self.rule.shields_end)
            state.wake_at(census.expires)
            if not self._could_seat(census, group, count):
                return True
        return False

    def _could_seat(self, census: Census, group: Group, count: int) -> bool:
        """Ordinary holds move all the time, so a census leaves them out, and a node with one is counted again."""
        for node, seats in census.seats.items():
            if (count := count - (self.seats_at_best(node, group, self.fit.binds) if node.claims else seats)) <= 0:
                return True
        return False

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

        census.update(state.index, state.index.timed_nodes, seats)
        yield from list(census.seats)


def leaving(node: NodeState, by: Millis) -> Sequence[Run]:
    return [run for run in node.runs if run.ends_by <= by]
