"""Spares a pass the turns of jobs that could neither start, nor evict, nor take over a hold."""

from collections.abc import Callable, Hashable
from functools import partial
from itertools import filterfalse

from rota.engine.evicting.donors import levels, preempts_above
from rota.engine.queues.entitlements import has_headroom, may_be_within
from rota.engine.queues.line import Kind
from rota.engine.queues.queue import Queue
from rota.engine.room.shapes import Need
from rota.engine.room.vectors import Amounts
from rota.engine.state import State
from rota.model.units import FOREVER, Millis

TURN_COST = 20  # A job's turn costs about as much as a look at this many kinds.
MOST_ASKED = 400  # Needs in one look, which cannot be paused.


class Skipper:
    """Good for one pass. What it has found holds until room opens."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._as_of = state.index.openings.end
        self._equal_rights = not (state.ranked_queues or state.ranked_jobs or state.particular)
        self._unmet: dict[Hashable, set[Need]] = {}
        self._awake: tuple[Queue, int] | None = None  # The leaf last found to have room, and the serial then.
        self._turns_lost: dict[Queue, int] = {}
        self._refused: dict[Queue, list[Kind]] = {}

    def forget(self, leaf: Queue) -> None:
        self._turns_lost.pop(leaf, None)

    def catch_up(self) -> None:
        """Call before any job is passed by. If a hold has moved or a task been evicted, refused kinds may fit."""
        if self._as_of == self._state.index.openings.end:
            return
        for leaf, kinds in self._refused.items():
            leaf.line.refused.difference_update(kinds)
        self._refused, self._unmet, self._as_of = {}, {}, self._state.index.openings.end

    def is_dormant(self, leaf: Queue) -> bool:
        """Whether no job of the leaf needs a turn: its holds are all taken and not yet due, and nothing else fits."""
        state, line = self._state, leaf.line
        if not self._equal_rights or not state.config.holds <= len(leaf.holds) == line.claimants:
            return False
        for hold in leaf.holds:
            if (hold.start is not None and hold.start <= state.now) or len(hold.job.units) > 1 or hold.job.firm:
                return False
        if len(line.needs) > MOST_ASKED or self._awake == (leaf, state.serial):
            return False
        self.catch_up()
        unmet, has_room = self._known(leaf, despite_holds=False)
        for need in filterfalse(unmet.__contains__, line.needs):
            state.effort += 1
            if has_room(need, state.now, False):
                self._awake = leaf, state.serial
                return False
            unmet.add(need)
        return True

    def refuse_the_hopeless(self, leaf: Queue) -> None:
        """Call when a job has had its turn in a leaf with no hold to spare."""
        state, line = self._state, leaf.line
        # This looks at every kind, so it waits until the turns since the last look have cost about as much.
        turns = self._turns_lost[leaf] = self._turns_lost.get(leaf, len(line.kinds)) + TURN_COST
        if turns < len(line.kinds):
            return
        self._turns_lost[leaf] = 0
        state.effort += len(line.kinds) // TURN_COST
        kinds = list(line.kinds.values()) if self._equal_rights else self._harmless(leaf)
        if state.ranked_queues:
            kinds = self._refuse(leaf, kinds, despite_holds=True)
            if state.ranks_across_leaves:
                return
            entitled = {each for each in _requests(kinds) if may_be_within(state, leaf, each)}
            kinds = [kind for kind in kinds if kind.requests not in entitled]
        self._refuse(leaf, kinds, despite_holds=False)

    def _harmless(self, leaf: Queue) -> list[Kind]:
        """The kinds that can neither take over one of the leaf's holds, nor evict."""
        state = self._state
        below_holds = min([hold.job.spec.priority for hold in leaf.holds], default=FOREVER)
        below_tasks = min(below_holds, preempts_above(state, leaf))
        kinds = [k for k in leaf.line.kinds.values() if k.priority <= (below_tasks if k.may_preempt else below_holds)]
        if not levels(state, leaf):
            return kinds
        claiming = {each for each in _requests(kinds) if has_headroom(leaf, each)}
        return [kind for kind in kinds if not (kind.may_preempt and kind.requests in claiming)]

    def _refuse(self, leaf: Queue, kinds: list[Kind], *, despite_holds: bool) -> list[Kind]:
        """Returns those that may have room."""
        unmet, has_room = self._known(leaf, despite_holds)
        state, refused, rest, asked = self._state, self._refused.setdefault(leaf, []), [], 0
        for kind in kinds:
            for need in kind.needs:
                if need not in unmet:
                    if (asked := asked + 1) > MOST_ASKED or has_room(need, state.now, despite_holds):
                        rest.append(kind)
                        break
                    unmet.add(need)
            else:
                if kind.needs and kind not in leaf.line.refused:
                    leaf.line.refused.add(kind)
                    refused.append(kind)
        state.effort += min(asked, MOST_ASKED)
        return rest

    def _known(self, leaf: Queue, despite_holds: bool) -> tuple[set[Need], Callable[[Need, Millis, bool], bool]]:
        """The needs that have no room, and how to ask about others. Leaves with no limit share what they find."""
        if leaf.limited:
            return self._unmet.setdefault((leaf, despite_holds), set()), partial(_has_room, self._state, leaf)
        return self._unmet.setdefault(despite_holds, set()), self._state.finder.has_room


def _has_room(state: State, leaf: Queue, need: Need, now: Millis, despite_holds: bool) -> bool:
    for queue in leaf.lineage:
        if queue.ceiling and not queue.ceiling.has_room(need, now, despite_holds=despite_holds):
            return False
    return state.finder.has_room(need, now, despite_holds=despite_holds)


def _requests(kinds: list[Kind]) -> set[tuple[Amounts, ...]]:
    return {kind.requests for kind in kinds}
