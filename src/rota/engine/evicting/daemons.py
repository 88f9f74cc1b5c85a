"""Tasks with a required node go first, and evict at once (P9)."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from rota.engine.evicting.handover import hand_over
from rota.engine.evicting.rule import Rule
from rota.engine.evicting.search import find_victims
from rota.engine.pausing import at_once
from rota.engine.placing.fit import Fit
from rota.engine.placing.obstacles import could_ever_fit
from rota.engine.placing.starting import start_within
from rota.engine.queues.queue import Queue
from rota.engine.room.vectors import Mask
from rota.engine.work.jobs import Run, by_priority
from rota.engine.work.units import Unit

if TYPE_CHECKING:
    from rota.engine.state import State


def serve_daemons(state: State) -> None:
    for job in sorted(state.daemons, key=by_priority):
        while job in state.daemons and any(_serve(state, unit) for unit in job.units if unit.daemon):
            pass


def _serve(state: State, unit: Unit) -> bool:
    state.effort += 1
    fit = Fit(state, unit, state.now)
    if not unit.job.awaits_minimum() and start_within(fit, fit.roomy_nodes):
        return True
    if not (unit.job.spec.may_preempt and could_ever_fit(state, unit)):
        return False
    fit = Fit(state, unit, state.now + state.grace())
    nodes = {node: None for group, _ in unit.parts for node in state.index.pool(group.shape).nodes}
    found = at_once(find_victims(fit, _ForDaemon(state, unit), nodes))
    return found is not None and hand_over(fit, found)


class _ForDaemon(Rule):
    def __init__(self, state: State, unit: Unit) -> None:
        super().__init__(state, "required_node", unit.job)
        self._priority = unit.priority

    def leaves(self) -> Collection[Queue]:
        return self.state.tree.queues.values()

    def shield(self, run: Run) -> str | None:
        return None

    def may_take(self, run: Run, lacks: Mask) -> bool:
        return run.spec.required_node is None and run.priority <= self._priority and super().may_take(run, lacks)
