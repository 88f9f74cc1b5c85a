"""Whether a task has room anywhere. After a no, only the nodes that have opened since are looked at."""

from dataclasses import dataclass

from rota.engine.room.index import FEW, NodeIndex
from rota.engine.room.nodes import NodeState
from rota.engine.room.shapes import Shape
from rota.engine.room.timeline import every_hold
from rota.engine.room.vectors import Amounts
from rota.model.units import FOREVER, Millis

SHORTFALLS_KEPT = 32


@dataclass(slots=True)
class _Shortfall:
    """How many seats a shape had, when they were too few. No shape that asks more has more."""

    shape: Shape
    seats: int
    counted_at: int  # In the log of openings.


class RoomFinder:
    def __init__(self, index: NodeIndex) -> None:
        self._index = index
        self._too_long: dict[tuple[NodeState, Amounts], Millis] = {}  # The shortest limit that a hold has refused.
        self._too_long_at = 0
        self._shortfalls: tuple[list[_Shortfall], list[_Shortfall]] = [], []  # Beside every hold, and despite them.

    def was_just_full(self, shape: Shape) -> bool:
        """Whether so few nodes have opened since the task fitted nowhere that `has_room` is quicker than a table."""
        return shape.seen[False] >= 0 and self._index.openings.end - shape.seen[False] <= FEW

    def has_room(self, shape: Shape, now: Millis, *, despite_holds: bool) -> bool:
        """Each round asks this of every waiting shape, so the tests are written out."""
        index = self._index
        seen, end = shape.seen[despite_holds], index.openings.end
        if seen == end:
            return False
        pool = (shape.eligibility.pool or index.pool(shape)).nodes
        opened = pool if len(pool) <= 1 else index.opened_since(seen)
        probe, mask = shape.request.probe, shape.request.mask
        for node in index.ranked(shape) if opened is None else opened:
            if (node.room + probe) & mask != mask or node not in pool or (node.shares and not node.has_room(shape)):
                continue
            if despite_holds or not node.claims:
                return True
            for_good = (node.room - node.claimed_for_good + probe) & mask == mask
            if (for_good or shape.limit is not None or node.ending) and self._delays_no_hold(node, shape, now):
                return True
        shape.seen[despite_holds] = end
        return False

    def may_seat(self, shape: Shape, count: int, now: Millis, *, despite_holds: bool) -> bool:
        """False if there is no room for so many at once. A few small shapes are counted, and speak for the others."""
        if count == 1:
            return self.has_room(shape, now, despite_holds=despite_holds)
        shortfalls, end = self._shortfalls[despite_holds], self._index.openings.end
        for known in shortfalls:
            if known.seats < count and known.shape.asks_no_more_than(shape):
                if known.counted_at != end:
                    known.seats, known.counted_at = self._seats(known.shape, count, now, despite_holds), end
                if known.seats < count:
                    return False
        if (seats := self._seats(shape, count, now, despite_holds)) >= count:
            return True
        kept = [known for known in shortfalls if not _is_outdone(known, shape, seats)]
        shortfalls[:] = [_Shortfall(shape, seats, end), *kept[: SHORTFALLS_KEPT - 1]]
        return False

    def _seats(self, shape: Shape, wanted: int, now: Millis, despite_holds: bool) -> int:
        """`FOREVER` if there are as many as are wanted, since the count stops there."""
        if not self.has_room(shape, now, despite_holds=despite_holds):
            return 0
        seats = 0
        for node in self._index.ranked(shape):
            seats += node.seats(shape, now, every_hold) if node.claims and not despite_holds else node.seats_now(shape)
            if seats >= wanted:
                return FOREVER
        return seats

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


def _is_outdone(known: _Shortfall, shape: Shape, seats: int) -> bool:
    return known.seats == FOREVER or (seats <= known.seats and shape.asks_no_more_than(known.shape))
