"""Starts that happen together or not at all."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

from rota.engine.room.nodes import NodeState
from rota.engine.work import ledger
from rota.engine.work.jobs import Group, Run
from rota.model.jobs import task_name
from rota.model.units import FOREVER

if TYPE_CHECKING:
    from rota.engine.state import State


class Trial:
    """Tasks sit on their nodes, so that filters and later tasks see them. Leaving without `commit` takes them off."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._runs: list[Run] = []
        self._shown: list[Run] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for run in reversed(self._runs):
            ledger.unseat(self._state, run)
        for run in reversed(self._shown):
            del run.node.runs[run]
            for listener in self._state.hooks.task_removed:
                listener(run)

    def seat(self, group: Group, index: int, node: NodeState, gpus: tuple[int, ...], *, booked: bool = False) -> None:
        run = ledger.seat(self._state, group, index, node, gpus, self._state.now)
        run.booked = booked
        self._runs.append(run)

    def show(self, group: Group, index: int, node: NodeState) -> None:
        """Let filters see a task on a node whose room is still to be cleared for it."""
        name = task_name(group.spec.name, index)
        run = Run(group.job, group, group.shape, index, name, node, (), self._state.now, FOREVER, serial=0)
        node.runs[run] = None
        self._shown.append(run)
        for listener in self._state.hooks.task_placed:
            listener(run)

    def commit(self) -> list[Run]:
        runs, self._runs = self._runs, []
        return runs
