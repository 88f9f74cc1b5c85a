"""The one victim search: the cheapest victims, among those that a rule allows, with which a unit starts (P6, P7)."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from rota.engine.evicting.bounds import has_hope, leave_a_census
from rota.engine.evicting.candidates import Candidates
from rota.engine.evicting.ground import Ground
from rota.engine.evicting.rule import Rule
from rota.engine.evicting.subsets import EXACT, Candidate, cheapest, spare
from rota.engine.evicting.takings import Price, Step, Takings
from rota.engine.evicting.walk import Walk
from rota.engine.pausing import Pausable
from rota.engine.placing.fit import Fit
from rota.engine.placing.layouts import packing_orders, settled_domain
from rota.engine.placing.trial import Trial
from rota.engine.room.nodes import NodeState
from rota.engine.work.holds import Layout, Parts
from rota.engine.work.jobs import Group, Run

RELAY_UP_TO = 32  # With more victims than this, one is spared only if the layout can stay as it is.


class Found(NamedTuple):
    takings: Takings
    layout: Layout


def find_victims(fit: Fit, rule: Rule, nodes: Collection[NodeState] | None = None) -> Pausable[Found | None]:
    """There may be no victims, where the tasks that are already stopping free enough."""
    ground = Ground(fit, Takings(rule), nodes)
    if any(ceiling.holder for ceiling in ground.full) or not has_hope(ground):
        return None
    found = yield from _Search(ground).run()
    if found is None:
        leave_a_census(ground)
    return found


class _Search:
    def __init__(self, ground: Ground) -> None:
        self.ground, self.takings, self.state, self.unit = ground, ground.takings, ground.state, ground.unit
        self._candidates = Candidates(ground)
        self._succeeded = False  # Whether the latest approach found a layout.

    def run(self) -> Pausable[Found | None]:
        ground, takings = self.ground, self.takings
        if not ground.filtered:
            if layout := ground.layout():
                return Found(takings, layout)
            if len(few := list(islice(self._candidates, EXACT + 1))) <= EXACT:
                if not self._could_do(few):
                    return None
                offer = yield from cheapest(takings, few, lambda: ground.layout() is not None)
                layout = ground.layout() if offer and takings.replay(offer.steps) else None
                return Found(takings, layout) if layout else None
        best: tuple[Price, list[Step], Layout] | None = None
        for domain, parts, max_first in self._approaches():
            if (layout := (yield from self._task_by_task(domain, parts, max_first=max_first))) is not None:
                layout = yield from self._spare_needless(layout)
                if best is None or takings.price() < best[0]:
                    best = takings.price(), takings.steps.copy(), layout
            takings.back_to(0)
        if best is None:
            return None
        takings.settle_on(best[1])
        return Found(takings, best[2])

    def _could_do(self, candidates: list[Candidate]) -> bool:
        """Saves trying every set where all of them together are too few."""
        ground, gangs = self.ground, {run.job for run, _ in candidates if run.job.is_gang()}
        everyone = dict.fromkeys([*(run for run, _ in candidates), *(r for job in gangs for r in job.active_runs())])
        for group, count in self.unit.parts:
            nodes = {*ground.spare_nodes(group), *(run.node for run in everyone if ground.is_usable(run.node, group))}
            if sum(ground.fit.seats(n, group, (), [run for run in everyone if run.node is n]) for n in nodes) < count:
                return False
        return True

    def _approaches(self) -> Iterator[tuple[str | None, Parts, bool]]:
        """Each domain of a `same` label; each packing order; and clearing a `max` before the nodes, or after."""
        domains: Iterable[str | None] = [None]
        if (label := self.unit.job.spec.same) is not None:
            nodes = [*self.ground.spare_nodes(self.unit.parts[0][0]), *(run.node for run, _ in self._candidates)]
            settled = settled_domain(self.unit.job)
            domains = [settled] if settled else filter(None, dict.fromkeys(n.spec.labels.get(label) for n in nodes))
        tried = 0
        for domain in domains:
            for parts in packing_orders(self.state, self.unit):
                for max_first in (True, False) if self.ground.full else (False,):
                    yield domain, parts, max_first
            if (tried := tried + self._succeeded) >= EXACT:
                return

    def _task_by_task(self, domain: str | None, parts: Parts, *, max_first: bool) -> Pausable[Layout | None]:
        self._succeeded = False
        if max_first and not (yield from self._clear_max()):
            return None
        layout: Layout = {}
        with Trial(self.state) as trial:
            for group, count in parts:
                walk = Walk(self.ground, self._candidates, group, domain)
                for index in group.longest_waiting(count):
                    if (node := (yield from walk.seat(layout))) is None:
                        return None
                    _pencil(layout, node, group)
                    if self.ground.filtered:
                        trial.show(group, index, node)
        self._succeeded = (yield from self._clear_max()) and self.ground.is_justified(layout)
        return layout if self._succeeded else None

    def _clear_max(self) -> Pausable[bool]:
        ground = self.ground
        if not ground.full or ground.fits_under_max():
            return True
        under_max = (each for each in self._candidates if ground.under_max(each[0]))
        offer = yield from cheapest(self.takings, under_max, ground.fits_under_max)
        return offer is not None and self.takings.replay(offer.steps)

    def _spare_needless(self, layout: Layout) -> Pausable[Layout]:
        ground, takings = self.ground, self.takings
        if len(takings.steps) <= 1 or (self.unit.size == 1 and not ground.full):
            return layout
        if len(takings.steps) <= RELAY_UP_TO and not ground.filtered:
            before = len(takings.steps)
            yield from spare(takings, 0, lambda _: ground.layout() is not None)
            return layout if len(takings.steps) == before else ground.layout() or layout
        lacked, rule = ground.lacked(layout), ground.rule

        def holds(node: NodeState) -> bool:
            return all(ground.seats(node, g, layout[node][:at]) >= n for at, (g, n) in enumerate(layout[node]))

        def enough_without(spared: Iterable[Run]) -> bool:
            nodes = {run.node for run in spared if run.node in layout}
            if (nodes and ground.filtered) or not (all(map(holds, nodes)) and ground.fits_under_max()):
                return False
            return rule.justifies(takings, lacked) and rule.settles_for(takings, layout)

        yield from spare(takings, 0, enough_without)
        return layout


def _pencil(layout: Layout, node: NodeState, group: Group) -> None:
    parts = layout.setdefault(node, [])
    if parts and parts[-1][0] is group:
        parts[-1] = group, parts[-1][1] + 1
    else:
        parts.append((group, 1))
