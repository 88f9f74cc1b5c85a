"""Whether a task has room anywhere. After a no, only the nodes that have opened since are looked at."""

from collections.abc import Iterator
from dataclasses import dataclass

from rota.engine.room.index import FEW, NodeIndex
from rota.engine.room.nodes import NodeState
from rota.engine.room.shapes import Batch, Need, Shape
from rota.engine.room.timeline import every_hold
from rota.engine.room.vectors import Amounts
from rota.model.units import FOREVER, Millis

SHORTFALLS_KEPT = 32


@dataclass(slots=True)
class _Shortfall:
    """How many seats a shape had, when they were too few. No shape that asks more has more."""

    shape: Shape
    same: str | None
    seats: int
    counted_at: int  # In the log of openings.

    def speaks_for(self, shape: Shape, same: str | None) -> bool:
        return self.same in (None, same) and self.shape.asks_no_more_than(shape)

    def replaces(self, other: "_Shortfall") -> bool:
        return other.seats == FOREVER or (self.seats <= other.seats and self.speaks_for(other.shape, other.same))


class RoomFinder:
    def __init__(self, index: NodeIndex) -> None:
        self._index = index
        self._too_long: dict[tuple[NodeState, Amounts], Millis] = {}  # The shortest limit that a hold has refused.
        self._too_long_at = 0
        self._last_with_room: NodeState | None = None
        self._shortfalls: tuple[list[_Shortfall], list[_Shortfall]] = [], []  # Beside every hold, and despite them.

    def was_just_full(self, shape: Shape) -> bool:
        """Whether so few nodes have opened since the task fitted nowhere that `has_room` is quicker than a table."""
        index, seen = self._index, shape.seen[False]
        return seen >= 0 and index.openings.end - seen <= FEW and len(index.nodes) > 1

    def has_room(self, need: Need, now: Millis, despite_holds: bool) -> bool:
        """For a batch, only a no is sure. Each round asks this of every waiting shape, so the tests are written out."""
        if not isinstance(need, Shape):
            return self._may_seat(need, now, despite_holds)
        index, shape = self._index, need
        seen, end = shape.seen[despite_holds], index.openings.end
        if seen == end:
            return False
        pool = (shape.eligibility.pool or index.pool(shape)).nodes
        opened = pool if len(pool) <= 1 else index.opened_since(seen)
        probe, mask = shape.request.probe, shape.request.mask
        for node in self._likeliest_first(shape) if opened is None else opened:
            if (node.room + probe) & mask != mask or node not in pool or (node.shares and not node.has_room(shape)):
                continue
            if despite_holds or not node.claims:
                return True
            for_good = (node.room - node.claimed_for_good + probe) & mask == mask
            if (for_good or shape.limit is not None or node.ending) and self._delays_no_hold(node, shape, now):
                return True
        shape.seen[despite_holds] = end
        return False

    def _may_seat(self, batch: Batch, now: Millis, despite_holds: bool) -> bool:
        """A few small shapes are counted, and speak for all that ask more."""
        shape, size, same = batch
        shortfalls, end = self._shortfalls[despite_holds], self._index.openings.end
        for known in shortfalls:
            if known.seats < size and known.speaks_for(shape, same):
                if known.counted_at != end:
                    known.seats = self._seats(Batch(known.shape, size, known.same), now, despite_holds)
                    known.counted_at = end
                if known.seats < size:
                    return False
        found = _Shortfall(shape, same, self._seats(batch, now, despite_holds), end)
        if found.seats >= size:
            return True
        shortfalls[:] = [found, *(known for known in shortfalls if not found.replaces(known))][:SHORTFALLS_KEPT]
        return False

    def _seats(self, batch: Batch, now: Millis, despite_holds: bool) -> int:
        """In the roomiest domain. `FOREVER` if there are enough for the batch, since the count stops there."""
        shape, size, same = batch
        if not self.has_room(shape, now, despite_holds=despite_holds):
            return 0
        seats: dict[str | None, int] = {}
        for node in self._index.ranked(shape):
            here = node.seats(shape, now, every_hold) if node.claims and not despite_holds else node.seats_now(shape)
            domain = None if same is None else node.spec.labels.get(same)
            seats[domain] = seats.get(domain, 0) + here
            if seats[domain] >= size:
                return FOREVER
        return max(seats.values(), default=0)

    def _likeliest_first(self, shape: Shape) -> Iterator[NodeState]:
        if self._last_with_room:
            yield self._last_with_room
        for node in self._index.ranked(shape):
            self._last_with_room = node
            yield node

    def _delays_no_hold(self, node: NodeState, shape: Shape, now: Millis) -> bool:
        """Until room opens, a task that was too long for the gap before a hold rules out the longer ones like it."""
        if self._too_long_at != self._index.openings.end:
            self._too_long_at, self._too_long = self._index.openings.end, {}
        limit, refused = FOREVER if shape.limit is None else shape.limit, self._too_long.get((node, shape.request))
        if refused is not None and limit >= refused:
            return False
        if node.seats(shape, now, every_hold):
            return True
        self._too_long[node, shape.request] = limit
        return False
