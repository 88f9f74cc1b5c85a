"""The node and the devices for one task, among those that have room: filters, scores and the calendar."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING

from rota.engine.hooks import Filter
from rota.engine.placing.fit import Fit
from rota.engine.room.nodes import NodeState
from rota.engine.room.timeline import Binds
from rota.engine.work.jobs import Group
from rota.model.units import ONE

if TYPE_CHECKING:
    from rota.engine.state import State

LOOK_FOR_UNBOOKED = 64  # How many nodes to look at for one where no slot would evict the task.


def choose_seat(fit: Fit, group: Group, nodes: Iterable[NodeState]) -> tuple[NodeState, tuple[int, ...]] | None:
    state = fit.state
    usable: Iterable[NodeState] = (node for node in nodes if fit.seats_now(node, group))
    if state.particular:
        usable = _to_taste(fit, group, usable)
    for node in usable:
        if (gpus := choose_devices(state, node, group, fit.binds)) is not None:
            return node, gpus
    return None


def choose_devices(state: State, node: NodeState, group: Group, binds: Binds) -> tuple[int, ...] | None:
    shape = group.shape
    if not shape.gpu:
        return ()
    if (
        shape.gpu < ONE
        and (group.job in state.booked or group.job.firm)
        and group.job.spec.booking
        and (choice := _booked_device(node, shape.gpu))
    ):
        return choice
    choices = node.device_choices(shape, state.now, binds)
    return state.index.order.choose_devices(node, shape, choices) if choices else None


def start_refusal(state: State, group: Group, node: NodeState) -> str | None:
    return _refusal(state, state.hooks.filters_for(group), group, node)


def _refusal(state: State, filters: list[Filter], group: Group, node: NodeState) -> str | None:
    state.effort += len(filters)
    return state.hooks.refusal([each.refuse_start for each in filters], group, node)


def _booked_device(node: NodeState, gpu: int) -> tuple[int] | None:
    """The calendar counts on booked shares keeping together, and a borrower's share can be evicted from the rest."""
    booked = {device for run in node.runs if run.booked for device in run.gpus}
    roomy = [(-load, device) for device, load in enumerate(node.loads) if device in booked and load + gpu <= ONE]
    idle = [(0, device) for device, load in enumerate(node.loads) if not load]
    return (min(roomy or idle)[1],) if roomy or idle else None


def _to_taste(fit: Fit, group: Group, nodes: Iterable[NodeState]) -> Iterator[NodeState]:
    state, hooks = fit.state, fit.state.hooks
    if filters := hooks.filters_for(group):
        nodes = (node for node in nodes if _refusal(state, filters, group, node) is None)
    if scorers := hooks.scorers_for(group):
        own_score = state.index.order.score
        nodes = sorted(nodes, key=lambda node: -own_score(node, group.shape) - sum(s(group, node) for s in scorers))
        state.effort += len(nodes) * len(scorers)
    rest = iter(nodes)
    if fit.pieces or not state.slots.any():
        return rest
    return chain(_unbooked_first(state, group, islice(rest, LOOK_FOR_UNBOOKED)), rest)


def _unbooked_first(state: State, group: Group, nodes: Iterable[NodeState]) -> Iterator[NodeState]:
    """Work that can start elsewhere does so (B9)."""
    in_the_way = []
    for node in nodes:
        if state.slots.would_evict(node, group):
            in_the_way.append(node)
        else:
            yield node
    yield from in_the_way
