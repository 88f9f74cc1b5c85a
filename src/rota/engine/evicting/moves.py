"""Moving running tasks: room is held for each from its eviction until it restarts (S2, S3)."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from rota.engine.evicting.handover import keep_room
from rota.engine.evicting.takings import Takings
from rota.engine.placing.choosing import start_refusal
from rota.engine.placing.obstacles import has_peer
from rota.engine.room.nodes import NodeState
from rota.engine.room.timeline import Binds
from rota.engine.work.holds import Hold, Layout, Promise, shapes_of
from rota.engine.work.jobs import JobState, Run
from rota.engine.work.units import Unit, lacks_minimum

if TYPE_CHECKING:
    from rota.engine.state import State

Moves = dict[Run, NodeState]
Destinations = Callable[[Run, Moves], Iterable[NodeState]]
"""Where a task might go, best first, given the moves before its own."""


def was_shuffled(run: Run, strategy: str) -> bool:
    return run.job.memory is not None and (strategy, run.name) in run.job.memory.shuffled


def mark(runs: Iterable[Run], strategy: str) -> None:
    for run in runs:
        run.job.remembers().shuffled.add((strategy, run.name))


def plan_moves(takings: Takings, taken: Layout, nodes: Destinations, binds: Binds) -> Moves | None:
    """A node for every victim, beside what `taken` already puts there. Largest first."""
    state, moves = takings.state, Moves()
    layout = {node: list(parts) for node, parts in taken.items()}
    for run in sorted(takings.runs, key=lambda run: -state.tree.scale.size(run.shape.request.vector)):
        if run.serial >= state.first_unsent or not _is_within_limits(run.job):
            return None
        found = next((node for node in nodes(run, moves) if _has_seat(takings, run, node, layout, binds)), None)
        if found is None:
            return None
        moves[run] = found
        layout.setdefault(found, []).append((run.group, 1))
    return moves


def hold_for_moves(state: State, moves: Moves) -> None:
    """Call once the victims are evicted."""
    by_job: dict[JobState, list[Run]] = {}
    for run in moves:
        by_job.setdefault(run.job, []).append(run)
    for job, runs in by_job.items():
        unit = Unit(job, tuple(Counter(run.group for run in runs).items()), minimum=lacks_minimum(job))
        hold = Hold(job, unit, state.now, start=max(run.ends_by for run in runs), pinned=True)
        keep_room(state, hold, [Promise(run.group, run.index, moves[run]) for run in runs])


def _is_within_limits(job: JobState) -> bool:
    """A task whose queue is above a lowered `max` or `max_jobs` could not restart."""
    return not any(ceiling.is_exceeded() for ceiling in job.ceilings)


def _has_seat(takings: Takings, run: Run, node: NodeState, layout: Layout, binds: Binds) -> bool:
    state, group, pencilled = takings.state, run.group, layout.get(node, ())
    label, start = run.job.spec.same, state.now + state.grace(group)
    state.effort += 1
    if node not in state.index.pool(run.shape).nodes:
        return False
    if label is not None and node.spec.labels.get(label) != run.node.spec.labels.get(label):
        return False
    crowded = (node is not run.node and has_peer(node, group)) or any(other is group for other, _ in pencilled)
    if group.spec.one_per_node and crowded:
        return False
    if not node.seats(run.shape, start, binds, takings.on_node.get(node, ()), shapes_of(pencilled)):
        return False
    if not state.particular:
        return True
    refused = node is not run.node and start_refusal(state, group, node)
    return not refused and state.slots.seats(node, group, start, pencilled) > 0
