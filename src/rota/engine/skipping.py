"""Spares a pass the turns of jobs that could neither start, nor evict, nor take over a hold."""

from collections.abc import Iterable, Iterator
from itertools import filterfalse, islice

from rota.engine.evicting.preemption import evicts_above
from rota.engine.queues.queue import Queue
from rota.engine.room.shapes import Shape
from rota.engine.state import State
from rota.model.units import FOREVER

TURN_COST = 20  # A job's turn costs about as much as a look at this many kinds.
MOST_ASKED = 400  # Shapes in one look, which cannot be paused.


class Skipper:
    """Good for one pass, in which room only shrinks."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._despite_holds = state.ranked_queues
        self._equal_rights = not (self._despite_holds or state.ranked_jobs or state.particular)
        self._roomless: set[Shape | None] = {None}
        self._roomy: dict[Shape, int] = {}  # With the state's serial when each was found to have room.
        self._turns_lost: dict[Queue, int] = {}

    def forget(self, leaf: Queue) -> None:
        self._turns_lost.pop(leaf, None)

    def is_dormant(self, leaf: Queue) -> bool:
        """Whether no job of the leaf needs a turn: its holds are all taken and not yet due, and nothing else fits."""
        state, shapes = self._state, leaf.line.shapes
        if not self._equal_rights or not state.config.holds <= len(leaf.holds) == shapes.get(None, 0):
            return False
        for hold in leaf.holds:
            if (hold.start is not None and hold.start <= state.now) or len(hold.job.units) > 1 or hold.job.firm:
                return False
        return len(shapes) <= MOST_ASKED and not any(map(self._has_room, self._unsettled(shapes)))

    def refuse_the_hopeless(self, leaf: Queue) -> None:
        """Call when a job has had its turn in a leaf with no hold to spare."""
        line, roomless = leaf.line, self._roomless
        # This looks at every kind, so it waits until the turns since the last look have cost about as much.
        turns = self._turns_lost[leaf] = self._turns_lost.get(leaf, len(line.kinds)) + TURN_COST
        if turns < len(line.kinds):
            return
        self._turns_lost[leaf] = 0
        for shape in islice(self._unsettled(line.shapes), MOST_ASKED):
            self._has_room(shape)
        hopeless = [kind for kind in line.kinds.values() if kind.shape in roomless and kind.shape]
        if not self._equal_rights:
            below_holds = min([hold.job.spec.priority for hold in leaf.holds], default=FOREVER)
            harmless = min(below_holds, evicts_above(self._state, leaf))
            hopeless = [kind for kind in hopeless if kind.priority <= (harmless if kind.may_preempt else below_holds)]
        line.refused.update(hopeless)

    def _unsettled(self, shapes: Iterable[Shape | None]) -> Iterator[Shape | None]:
        return filterfalse(self._roomless.__contains__, shapes)

    def _has_room(self, shape: Shape | None) -> bool:
        state = self._state
        assert shape
        if self._roomy.get(shape) == state.serial:
            return True
        state.effort += 1
        if state.finder.has_room(shape, state.now, despite_holds=self._despite_holds):
            self._roomy[shape] = state.serial
            return True
        self._roomless.add(shape)
        return False
