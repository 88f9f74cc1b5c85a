"""What searches have learnt, so that a backlog that cannot preempt does not cost a search in every round."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from rota.model.units import FOREVER, Millis

if TYPE_CHECKING:
    from rota.engine.evicting.donors import Lender, Level
    from rota.engine.queues.queue import Queue
    from rota.engine.room.index import NodeIndex
    from rota.engine.room.nodes import NodeState

MAX_KEPT = 4096


@dataclass(slots=True)
class Census:
    """A count of seats on each node that has any, kept up by looking only at the nodes that change."""

    seats: dict[NodeState, int] = field(default_factory=dict)
    position: int = -1
    expires: Millis = FOREVER

    def update(
        self, index: NodeIndex, everywhere: Callable[[], Iterable[NodeState]], count: Callable[[NodeState], int]
    ) -> None:
        changed: Iterable[NodeState] | None = index.changed_since(self.position, 2 * len(index.nodes))
        if changed is None:
            self.seats, changed = {}, everywhere()
        for node in dict.fromkeys(changed):
            if seats := count(node):
                self.seats[node] = seats
            else:
                self.seats.pop(node, None)
        self.position = index.changes.end


class Hopes:
    def __init__(self) -> None:
        self._censuses: dict[Hashable, Census] = {}
        self._horizon: Millis = FOREVER
        # Good until the next start, end or eviction.
        self.levels: dict[Queue, list[Level]] = {}
        self.lenders: dict[Queue, Lender | None] = {}
        self.donors_at: Hashable = None

    def known(self, key: Hashable, now: Millis) -> Census | None:
        census = self._censuses.get(key)
        return census if census is not None and now < census.expires else None

    def move_horizon(self, index: NodeIndex, start: Millis) -> None:
        """A task whose time limit comes before the victims would be gone is as good as gone: its node has changed."""
        before, self._horizon = self._horizon, start
        if start > before:
            for node in index.timed:
                if any([before < time <= start for time in node.ending]):
                    index.restored(node)

    def begin(self, key: Hashable) -> Census:
        if len(self._censuses) >= MAX_KEPT:
            self._censuses.clear()
        census = self._censuses[key] = Census()
        return census

    def forget(self) -> None:
        self._censuses.clear()
        self.donors_at = None
