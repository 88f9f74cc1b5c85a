"""Whether a task has room anywhere. After a no, only the nodes that have opened since are looked at."""

from rota.engine.room.index import FEW, NodeIndex
from rota.engine.room.nodes import NodeState
from rota.engine.room.shapes import Shape
from rota.engine.room.timeline import every_hold
from rota.engine.room.vectors import Amounts
from rota.model.units import FOREVER, Millis


class RoomFinder:
    def __init__(self, index: NodeIndex) -> None:
        self._index = index
        self._too_long: dict[tuple[NodeState, Amounts], Millis] = {}  # The shortest limit that a hold has refused.
        self._too_long_at = 0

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
