"""Work that yields once the round's budget of steps is spent, so that a server can answer meanwhile."""

from collections.abc import Generator
from typing import TypeVar

T = TypeVar("T")

Pausable = Generator[None, None, T]
"""It may be abandoned wherever it yields, so the state must be whole there."""


def at_once(work: Pausable[T]) -> T:
    try:
        while True:
            next(work)
    except StopIteration as end:
        result: T = end.value
        return result
