"""Holds: room kept for a waiting unit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from rota.model.units import Millis

if TYPE_CHECKING:
    from rota.engine.room.nodes import Beside, NodeState
    from rota.engine.room.timeline import Claim, Track
    from rota.engine.room.vectors import Vector
    from rota.engine.work.jobs import Group, JobState
    from rota.engine.work.units import Unit

Parts = Sequence[tuple["Group", int]]
"""So many tasks of each of these groups."""

Layout = dict["NodeState", list[tuple["Group", int]]]
"""How many tasks of which groups go on each node."""


def shapes_of(parts: Parts) -> Beside:
    return [(group.shape, count) for group, count in parts] if parts else ()


def total_of(parts: Parts) -> Vector:
    return sum([group.shape.request.vector * count for group, count in parts])


def node_names(layout: Layout) -> tuple[str, ...]:
    return tuple(sorted([node.name for node in layout]))


class Promise(NamedTuple):
    """One task, and the node that is being cleared for it."""

    group: Group
    index_in_group: int
    node: NodeState


@dataclass(slots=True, eq=False)
class Hold:
    """An ordinary hold moves to wherever its unit can start first, and gives way as H4 says.

    A firm hold is for a unit whose victims are stopping (P6). It has `promises`, stays where it is, counts as
    usage, and gives way only to a booking or a daemon.
    """

    job: JobState
    unit: Unit
    made_at: Millis
    start: Millis | None = None  # None while it is open-ended.
    layout: Layout = field(default_factory=dict)
    claims: list[tuple[Track, Claim]] = field(default_factory=list)

    place: int = 0  # Among the ordinary holds: each is planned around those before it.
    lapses_at: Millis | None = None
    seen: int = 0  # How much of the log of openings its plan takes into account.
    drift: int = 0  # How many openings an open-ended gang has let pass without moving.
    stale: bool = False  # Something has taken its room: plan it again over all the nodes.
    capped: bool = False  # A limit set its time.

    promises: tuple[Promise, ...] = ()
    waited: dict[tuple[Group, int], Millis] = field(default_factory=dict)  # Since when each task had waited.
    not_before: Millis = 0
    booked: bool = False
    pinned: bool = False  # Its tasks start nowhere but on its own nodes.

    @property
    def firm(self) -> bool:
        return bool(self.promises)
