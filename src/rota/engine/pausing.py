"""Work that yields once the round's budget of steps is spent, so that a server can answer meanwhile."""

from collections.abc import Generator
from typing import TypeVar

T = TypeVar("T")

Pausable = Generator[None, None, T]
"""It may be abandoned wherever it yields, so the state must be whole there."""


class Pace:
    """A stream of events must not keep a long search, or the end of the line, from ever being reached.

    An abandoned round loses its steps since the last start or eviction. The budget grows while they are a fair part
    of it, and shrinks again while they are not.
    """

    def __init__(self) -> None:
        self._doublings = 0.0
        self._allowed = self._at_stake = 0

    def allow(self, budget: int) -> int:
        self._allowed = budget << int(self._doublings)
        return self._allowed

    def paused(self, steps_at_stake: int) -> None:
        self._at_stake = steps_at_stake

    def cut_short(self) -> None:
        self._doublings = max(self._doublings + (1 / 2 if 4 * self._at_stake >= self._allowed else -1 / 4), 0)

    def finished(self) -> None:
        self._doublings = 0


def at_once(work: Pausable[T]) -> T:
    try:
        while True:
            next(work)
    except StopIteration as end:
        result: T = end.value
        return result
