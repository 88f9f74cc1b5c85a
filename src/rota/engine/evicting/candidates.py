"""The tasks that a rule would let go, most expendable first."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from heapq import merge
from operator import itemgetter

from rota.engine.evicting.ground import Ground
from rota.engine.evicting.ranking import Ranking, rank
from rota.engine.evicting.subsets import Candidate
from rota.engine.evicting.takings import Price, Takings, shares_of
from rota.engine.queues.queue import Queue
from rota.engine.room.nodes import NodeState
from rota.engine.work.jobs import Run


class Candidates:
    """The tasks whose eviction could help one unit. Each is found only once, however often they are gone through."""

    def __init__(self, ground: Ground) -> None:
        self._ground = ground
        self._unseen = self._find()
        self._seen: list[Candidate] = []
        self._on_node: dict[NodeState, list[Candidate]] = {}

    def __iter__(self) -> Iterator[Candidate]:
        position = 0
        while True:
            if position == len(self._seen):
                if (candidate := next(self._unseen, None)) is None:
                    return
                self._seen.append(candidate)
            yield self._seen[position]
            position += 1

    def on(self, node: NodeState) -> list[Candidate]:
        """Those on one node that have not been taken yet."""
        ground = self._ground
        if (found := self._on_node.get(node)) is None:
            runs, lacks = ground.possible_victims(node), ground.lacks(node)
            found = self._on_node[node] = [(run, lacks) for run in _in_order(ground.takings, runs)]
        return [each for each in found if each[0] not in ground.takings.runs]

    def _find(self) -> Iterator[Candidate]:
        ground, rule = self._ground, self._ground.rule
        runs: Iterable[Run]
        if ground.nodes is None or ground.full:
            runs = by_expendability(ground.takings, rule.leaves())
        else:
            runs = _in_order(ground.takings, (run for node in ground.nodes for run in node.runs))
        for run in runs:
            ground.state.effort += 1
            helps = ground.is_of_use(run.node) or ground.under_max(run)
            # What the unit lacks is dear to find, and can only narrow what may be taken.
            if helps and run.ends_by > ground.fit.start and rule.may_take(run, 0):
                lacks = ground.lacks(run.node)
                if rule.may_take(run, lacks):
                    yield run, lacks


def by_expendability(takings: Takings, leaves: Iterable[Queue]) -> Iterator[Run]:
    """Lazy, so that a search that ends early never sees the rest."""
    return _merged(takings, [Ranking.of(takings.state, leaf).below(takings.rule.priority_bar(leaf)) for leaf in leaves])


def _in_order(takings: Takings, runs: Iterable[Run]) -> Iterator[Run]:
    by_leaf: dict[Queue, list[Run]] = {}
    for run in sorted(runs, key=partial(rank, takings.state)):
        by_leaf.setdefault(run.job.queue, []).append(run)
    return _merged(takings, list(by_leaf.values()))


def _merged(takings: Takings, leaves: Sequence[Iterable[Run]]) -> Iterator[Run]:
    if len(leaves) == 1:
        return iter(leaves[0])
    return map(itemgetter(1), merge(*(_priced(takings, runs) for runs in leaves), key=itemgetter(0)))


def _priced(takings: Takings, runs: Iterable[Run]) -> Iterator[tuple[Price, Run]]:
    """P7 for each task of one leaf, with the share that the tasks before it would leave, so that leaves take turns."""
    state, ahead = takings.state, 0
    for run in runs:
        *flags, _, rigid, size, youth, serial = rank(state, run)
        leaf, request = run.job.queue, run.shape.request
        short = takings.leaves_short(leaf, request.mask, 0, less=request.vector)
        # An ancestor that other leaves use too must look the same to all of them.
        shares = shares_of(state, leaf, {queue: ahead for queue in leaf.lineage if queue.used == leaf.used})
        yield (flags, short, takings.priority(run), rigid, size, shares, youth, serial), run
        ahead += request.vector
