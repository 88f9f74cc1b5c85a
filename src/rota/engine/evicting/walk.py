"""Clears seats one task at a time, where there are too many candidates to try every set."""

from collections.abc import Iterator

from rota.engine.evicting.candidates import Candidates
from rota.engine.evicting.filtering import satisfy_filters
from rota.engine.evicting.ground import Ground
from rota.engine.evicting.subsets import EXACT, Candidate, Offer, cheapest
from rota.engine.pausing import Pausable, at_once
from rota.engine.room.nodes import NodeState
from rota.engine.work.holds import Layout
from rota.engine.work.jobs import Group, JobState, Run


class Walk:
    """Finds nodes for the tasks of one group: those with a free seat first, then those that cost least to clear."""

    def __init__(self, ground: Ground, candidates: Candidates, group: Group, domain: str | None) -> None:
        self.ground, self.takings, self.group = ground, ground.takings, group
        self._candidates, self._domain = candidates, domain
        self._open = [node for node in reversed(self.ground.open_nodes(group)) if self._may_use(node)]
        self._victims = (run for run, _ in candidates)
        self._promising: list[NodeState] = []
        self._put_off: list[NodeState] = []
        self._met: set[NodeState] = set()
        self._most_expendable: Run | None = None

    def seat(self, layout: Layout) -> Pausable[NodeState | None]:
        while self._open:
            node = self._open[-1]
            if self.ground.seats(node, self.group, layout.get(node, ())) and self._satisfies(node, [], layout):
                return node
            self._open.pop()
        best: tuple[Offer, NodeState] | None = None
        # The tasks that filters are being shown must not be seen during a pause.
        state, may_pause = self.ground.state, not (self.ground.filtered and layout)
        for node, offer in self._offers(layout):
            if may_pause and state.effort >= state.pause_at:
                yield
            if offer is None:
                continue
            if best is None or offer.price < best[0].price:
                best = offer, node
            if [step.bundle for step in offer.steps] == [[self._most_expendable]]:
                break  # No other set can cost less.
        if self._put_off and (best is None or best[0].elastic_gang_broken()):
            self._promising += self._put_off
            self._put_off = []
            if best is None:
                return (yield from self.seat(layout))
        if best is None or not self.takings.replay(best[0].steps):
            return None
        cleared = {run.node: None for step in best[0].steps for run in step.bundle}
        self._open += [node for node in cleared if self._may_use(node)]
        self._most_expendable = None
        return best[1]

    def _offers(self, layout: Layout) -> Iterator[tuple[NodeState, Offer | None]]:
        wanted, position = max(EXACT * 4 // max(self.ground.unit.size, 4), 2), 0
        # An elastic gang may be on many nodes. One offer that breaks it speaks for all, and the others are put off.
        speaking: set[JobState] = set()
        while position < wanted and (position < len(self._promising) or self._meet_another()):
            node = self._promising[position]
            offer = self._offer(node, layout)
            if offer is None:
                del self._promising[position]
            elif (gang := offer.elastic_gang_broken()) in speaking:
                self._put_off.append(self._promising.pop(position))
            else:
                position += 1
                if gang and len(speaking) < 8 * EXACT:
                    speaking.add(gang)
                    wanted += 1
            yield node, offer

    def _meet_another(self) -> bool:
        for run in self._victims:
            if run.node not in self._met and self._may_use(run.node):
                self._most_expendable = self._most_expendable if self._met else run
                self._met.add(run.node)
                self._promising.append(run.node)
                return True
        return False

    def _offer(self, node: NodeState, layout: Layout) -> Offer | None:
        ground, takings, group, pencilled = self.ground, self.takings, self.group, layout.get(node, ())
        candidates, lacks = self._candidates.on(node), ground.lacks(node)
        ground.state.effort += 1 + len(node.runs) // 16
        gangs = {run.job for run, _ in candidates if run.job.is_gang()}
        at_most = {*(run for run, _ in candidates), *(r for r in node.runs if r.job in gangs or r in takings.runs)}
        if not ground.fit.seats(node, group, pencilled, at_most):
            return None

        def enough() -> bool:
            if not (ground.seats(node, group, pencilled) and ground.rule.justifies(takings, lacks)):
                return False
            return ground.unit.size > 1 or ground.rule.settles_for(takings, {node: [(group, 1)]})

        depth = len(takings.steps)
        offer = Offer(takings.price(depth), []) if enough() else at_once(cheapest(takings, candidates, enough))
        if offer is None or not ground.filtered:
            return offer
        takings.replay(offer.steps)
        satisfied = self._satisfies(node, candidates, layout, depth) and enough()
        price = takings.price(depth)
        steps = takings.back_to(depth)
        return Offer(price, steps) if satisfied else None

    def _satisfies(self, node: NodeState, others: list[Candidate], layout: Layout, since: int | None = None) -> bool:
        if not self.ground.filtered:
            return True
        depth = len(self.takings.steps) if since is None else since
        return satisfy_filters(self.ground, self.group, node, layout.get(node, ()), others, depth)

    def _may_use(self, node: NodeState) -> bool:
        label = self.ground.unit.job.spec.same
        return self.ground.is_usable(node, self.group) and (
            label is None or node.spec.labels.get(label) == self._domain
        )
