"""The bounds on the search for a layout. They count work, not time, so replays agree."""

from dataclasses import dataclass

MAX_SLOTS = 1_000
"""The most batches in one layout."""

MAX_CELLS = 1_500_000
"""The most spans that are laid out in memory at once."""

FEW_NODES = 12
"""The most nodes among which pieces are rearranged at once."""

_CALL_COST = 500  # What NumPy charges for a look at the calendar, however little is on it.


class TooIntricateError(Exception):
    """The search has used up its effort."""


@dataclass(slots=True)
class Effort:
    """What a search may still spend: spans looked at, tries at moving pieces, and steps within those tries."""

    cells: int = 8_000_000
    at_once: int = MAX_CELLS
    tries: int = 0
    steps: int = 0

    def spend(self, cells: int) -> None:
        self.cells -= cells + _CALL_COST
        if cells > self.at_once or self.cells < 0:
            raise TooIntricateError

    def allow_moves(self, nodes: int) -> None:
        """On a large cluster a try costs more, and matters less."""
        self.tries, self.steps = (48, 2_000) if nodes <= FEW_NODES else (1, 40)
