"""All the nodes, and quick answers to "where does this task fit?"."""

from collections import Counter
from collections.abc import Iterable, Iterator

from rota.engine.room.log import Log
from rota.engine.room.node_order import NodeOrder
from rota.engine.room.nodes import NodeState
from rota.engine.room.pools import Pool, Pools
from rota.engine.room.shapes import Shape
from rota.engine.room.table import Table
from rota.engine.room.vacancies import Vacancies, Vacancy
from rota.engine.room.vectors import Amounts, Lanes
from rota.model.nodes import Node

FEW = 48  # Up to this many nodes, looking at each is quicker than asking a table.
VACANCIES_KEPT = 256


class NodeIndex:
    def __init__(self, lanes: Lanes, order: NodeOrder) -> None:
        self.lanes = lanes
        self.order = order
        self.nodes: dict[str, NodeState] = {}
        self.totals: Counter[str] = Counter()
        self.version = 0  # Of what nodes there are, and what each could hold when empty.
        self.changes: Log[NodeState] = Log()
        self.openings: Log[NodeState] = Log()  # Nodes on which room has appeared, now or on the timeline.
        self.timed: dict[NodeState, None] = {}  # Includes every node with a task that ends at a known time.
        self.overdrawn = False  # Whether a node has ever had more tasks than room, which makes totals misleading.
        self._pools = Pools(self.nodes)
        self._vacancies: dict[Amounts, Vacancies] = {}  # The least recently used first.
        self._serial = 0
        self._asked_since = self._asked_at = 0
        self._opened: dict[NodeState, None] | None = {}
        self._last_logged: NodeState | None = None
        self._favourite: NodeState | None = None
        self._favourite_for: Shape | None = None

    def see(self, spec: Node) -> NodeState:
        old = None
        if (node := self.nodes.get(spec.name)) is None:
            self._serial += 1
            node = self.nodes[spec.name] = NodeState(spec, self._serial, self.lanes)
        else:
            old = node.spec
            self.totals.subtract(old.resources)
            node.describe(spec)
            self.overdrawn |= not self.lanes.is_positive(node.room)
        self.totals.update(spec.resources)
        if old is None or (old.labels, old.taints, old.cordoned) != (spec.labels, spec.taints, spec.cordoned):
            self._pools.review(node, present=True)
        self.version += 1
        self.opened(node)
        return node

    def remove(self, node: NodeState) -> None:
        del self.nodes[node.name]
        self.timed.pop(node, None)
        self.totals.subtract(node.spec.resources)
        self._pools.review(node, present=False)
        self.version += 1
        self._favourite = None

    def set_order(self, order: NodeOrder) -> None:
        self.order, self._favourite = order, None

    def filled(self, node: NodeState) -> None:
        """Call after a node's room has shrunk."""
        if node is not self._last_logged:
            self.changes.add(node)
            self._last_logged = node
            if node is not self._favourite:
                self._favourite = None

    def restored(self, node: NodeState) -> None:
        """Call after a trial has given a node's room back."""
        self.filled(node)
        self._favourite = None

    def opened(self, node: NodeState) -> None:
        """Call after a node's room has grown, now or on the timeline."""
        self.restored(node)
        self.openings.add(node)

    def changed_since(self, position: int, at_most: int) -> list[NodeState] | None:
        self._last_logged = None  # The reader must hear of that node's next change too.
        return self.changes.since(position, at_most)

    def opened_since(self, position: int) -> dict[NodeState, None] | None:
        """None if there are more than a few. Many ask the same in a round, so the last answer is kept."""
        if position != self._asked_since or self.openings.end != self._asked_at:
            opened = self.openings.since(position, FEW)
            self._asked_since, self._asked_at = position, self.openings.end
            self._opened = None if opened is None else dict.fromkeys(opened)
        return self._opened

    def pool(self, shape: Shape) -> Pool:
        return shape.eligibility.pool or self._pools.find(shape.eligibility)

    def best(self, shape: Shape) -> NodeState | None:
        """The first of `ranked`, without asking a table if the last answer must still be right."""
        node = self._favourite
        if node and shape is self._favourite_for and shape.request.fit_in(node.room) and not shape.gpu:
            return node
        pool = self.pool(shape)
        if len(pool.nodes) <= 1:
            node = next(iter(pool.nodes), None)
            return node if node and node.has_room(shape) else None
        table = self._table(pool)
        rows = table.fitting(shape)
        node = table.cheapest(rows, self.order.costs(table, shape, rows)) if rows.size else None
        if node and not node.has_room(shape):
            node = next(self.ranked(shape), None)
        if node is None:
            shape.seen = [self.openings.end] * 2
        if self.order.sticky:
            self._favourite, self._favourite_for, self._last_logged = node, shape, None
        return node

    def ranked(self, shape: Shape) -> Iterator[NodeState]:
        """The eligible nodes with room for the task now, whatever the holds say, best first."""
        pool = self.pool(shape)
        if len(pool.nodes) <= 1:
            return (node for node in pool.nodes if node.has_room(shape))
        table = self._table(pool)
        rows = table.fitting(shape)
        nodes = table.nodes_by(rows, self.order.costs(table, shape, rows)) if rows.size else ()
        return (node for node in nodes if node.has_room(shape))

    def least_lacking(self, shape: Shape) -> Iterator[NodeState]:
        """The eligible nodes that are large enough for the task, those that lack least first."""
        pool = self.pool(shape)
        if len(pool.nodes) <= 1:
            return iter(pool.nodes)
        table = self._table(pool)
        return table.nodes_by(table.every_row, table.shortages(shape))

    def seats_when_empty(self, shape: Shape) -> int:
        pool = self.pool(shape)
        if pool.sized_at != self.version:
            examples = {node.capacity: node for node in pool.nodes}
            counts = Counter(node.capacity for node in pool.nodes)
            pool.sized_at, pool.sizes = self.version, [(examples[size], count) for size, count in counts.items()]
        return sum([node.seats_when_empty(shape) * count for node, count in pool.sizes])

    def timed_nodes(self) -> dict[NodeState, None]:
        """Those with a task that ends at a known time."""
        for node in [node for node in self.timed if not node.ending]:
            del self.timed[node]
        return self.timed

    def vacancies(self, request: Amounts) -> list[Vacancy]:
        """Of the nodes with timed tasks, those that will have room for the request, soonest first."""
        if not self.timed:
            return []
        known = self._vacancies.pop(request, None)
        changed: Iterable[NodeState] | None = self.changed_since(known.synced, len(self.timed)) if known else None
        if known is None or changed is None:
            known, changed = Vacancies(request), self.timed_nodes()
        known.update(changed)
        known.synced, self._last_logged, self._vacancies[request] = self.changes.end, None, known
        if len(self._vacancies) > VACANCIES_KEPT:
            del self._vacancies[next(iter(self._vacancies))]
        return known.in_order

    def _table(self, pool: Pool) -> Table:
        table, changed = pool.table, self.changed_since(pool.synced, 2 * len(pool.nodes))
        if table is None or changed is None or table.width != len(self.lanes.shifts):
            table = pool.table = Table(self.lanes)
            changed = list(reversed(pool.nodes))
        for node in changed:
            if node in pool.nodes:
                table.put(node)
        pool.synced = self.changes.end
        return table
