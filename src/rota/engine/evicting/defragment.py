"""`defragment`: move the fewest tasks that let a waiting unit start (S3)."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from functools import cache, partial
from itertools import chain, tee
from typing import TYPE_CHECKING

from rota.engine.evicting.moves import Moves, hold_for_moves, plan_moves
from rota.engine.evicting.preemption import evict_for, evicted_before
from rota.engine.evicting.rule import Rule
from rota.engine.evicting.search import find_victims
from rota.engine.evicting.takings import Takings
from rota.engine.pausing import Pausable
from rota.engine.placing.fit import Fit
from rota.engine.placing.obstacles import lacks_only_room
from rota.engine.queues.line import Kind
from rota.engine.queues.queue import Queue
from rota.engine.room.nodes import NodeState
from rota.engine.room.shapes import Shape
from rota.engine.room.vectors import Amounts, Mask
from rota.engine.work.holds import Hold, Layout
from rota.engine.work.jobs import Run
from rota.engine.work.units import Unit

if TYPE_CHECKING:
    from rota.engine.state import State

MOST_DEAD_ENDS = 400  # Sets of tasks that would make room, but have nowhere to go, before a unit is given up.
LONG_SEARCH = 5000  # Steps. After one that fails, the shuffle passes over larger requests on the same terms.

_TooHard = dict[Hashable, list[Amounts]]


def defragment(state: State) -> Pausable[None]:
    """Jobs with holds go first, then the others in their order."""
    in_line = sorted((job for leaf in state.waiting_queues for job in leaf.line), key=lambda job: job.key)
    failed: set[Kind | None] = {None}
    too_hard: _TooHard = {}
    for job in dict.fromkeys([*(hold.job for hold in state.holds), *in_line]):
        while job.kind not in failed:
            for unit in job.units:
                if not unit.daemon and (yield from _make_room(state, unit, too_hard)):
                    break
            else:
                failed.add(job.kind)
            if state.effort >= state.pause_at:
                yield


def _make_room(state: State, unit: Unit, too_hard: _TooHard) -> Pausable[bool]:
    state.effort += 1
    fit = Fit(state, unit, state.now + state.grace())
    # Moving tasks frees nothing, so the cluster as a whole must have the room already.
    if not (lacks_only_room(state, unit) and fit.under_ceilings() and state.has_free(unit.request)):
        return False
    rule, effort = _ForDefragment(fit), state.effort
    in_vain = too_hard.setdefault(rule.terms, [])
    if any(request.fit_in(unit.request.vector) for request in in_vain):
        return False
    found = yield from find_victims(fit, rule)
    if found is None and state.effort - effort > LONG_SEARCH:
        in_vain.append(unit.request)
    if found is None or not found.takings.steps or (moves := rule.moves(found.takings, found.layout)) is None:
        return False
    evict_for(fit, found)
    hold_for_moves(state, moves)
    return True


def _stays_within(queue: Queue, request: Amounts) -> bool:
    """S3 goes by guarantees, even where reclaiming goes by fair shares."""
    named = queue.guarantee.mask & request.mask
    return bool(named) and not queue.guarantee.exceeded_by(queue.used + request.vector) & named


class _ForDefragment(Rule):
    fewest_first = True

    def __init__(self, fit: Fit) -> None:
        super().__init__(fit.state, "shuffle", fit.unit.job)
        self._fit, self._barred = fit, evicted_before(fit.unit)
        self._guaranteed = any(_stays_within(queue, fit.unit.request) for queue in fit.unit.job.queue.lineage[:-1])
        self.terms: Hashable = fit.unit
        if fit.unit.job.plain:
            self.terms = fit.unit.parts[0][0].shape.eligibility, fit.unit.size, self._guaranteed, self._barred
        self._vacant: dict[Shape, Iterator[NodeState]] = {}
        self._movable: set[frozenset[Run]] = set()
        self._dead_ends = 0
        self._has_seat = cache(partial(fit.state.finder.has_room, now=fit.state.now, despite_holds=True))

    def may_take(self, run: Run, lacks: Mask) -> bool:
        if run.job.id in self._barred or run.serial >= self.state.first_unsent or not super().may_take(run, lacks):
            return False
        uses = run.shape.request.mask
        dues = [(q.guarantee, q.used) for q in run.job.queue.lineage[:-1] if q.guarantee.mask & uses]
        return self._guaranteed or all(due.exceeded_by(used) & uses for due, used in dues)

    def tolerates(self, takings: Takings, run: Run, lacks: Mask) -> bool:
        """A task with no free seat anywhere can only take another's place. Longer chains are not worth the search."""
        if self._dead_ends >= MOST_DEAD_ENDS:
            return any(victims.issuperset(takings.runs) for victims in self._movable)
        return sum(not self._has_seat(step.victim.shape) for step in takings.steps) <= 1

    def settles_for(self, takings: Takings, layout: Layout) -> bool:
        if self.moves(takings, layout) is None:
            self._dead_ends += 1
            return False
        self._movable.add(frozenset(takings.runs))
        return True

    def moves(self, takings: Takings, layout: Layout) -> Moves | None:
        return plan_moves(takings, layout, lambda run, _: chain(self._free_nodes(run), takings.on_node), self._binds)

    def _free_nodes(self, run: Run) -> Iterator[NodeState]:
        """The best nodes are often promised to earlier moves, so each is asked once for all the sets that are tried."""
        state, shape = self.state, run.shape
        if shape not in self._vacant:
            start = state.now + state.grace(run.group)
            nodes = (node for node in list(state.index.ranked(shape)) if node.seats(shape, start, self._binds))
            self._vacant[shape] = nodes
        self._vacant[shape], again = tee(self._vacant[shape])
        return again

    def _binds(self, hold: Hold) -> bool:
        return hold.firm or (hold.job is not self.claimant and self._fit.binds(hold))
