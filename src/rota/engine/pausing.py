"""Work that yields once the round's budget of steps is spent, so that a server can answer meanwhile."""

from collections.abc import Generator
from typing import TypeVar

T = TypeVar("T")

Pausable = Generator[None, None, T]
"""It may be abandoned wherever it yields, so the state must be whole there."""

STEPS_PER_DECISION = 50  # A round that takes more is mostly searching, and that work is lost if it is abandoned.


class Pace:
    """A stream of events must not keep a long search, or the end of the line, from ever being reached.

    So the budget grows while rounds are abandoned with little to show. One that was busy deciding has lost nothing.
    """

    def __init__(self) -> None:
        self._doublings = 0.0
        self._fruitless_steps = 0

    def allow(self, budget: int) -> int:
        return budget << int(self._doublings)

    def paused(self, steps: int, decisions: int) -> None:
        self._fruitless_steps += steps - STEPS_PER_DECISION * decisions

    def cut_short(self) -> None:
        self._doublings = max(self._doublings + (1 / 2 if self._fruitless_steps >= 0 else -1 / 4), 0)
        self._fruitless_steps = 0

    def finished(self) -> None:
        self._doublings = self._fruitless_steps = 0


def at_once(work: Pausable[T]) -> T:
    try:
        while True:
            next(work)
    except StopIteration as end:
        result: T = end.value
        return result
