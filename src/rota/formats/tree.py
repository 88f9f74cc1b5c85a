"""Plain data with the line of every value, as the readers of YAML and XML build it."""

from dataclasses import dataclass
from typing import Any

from rota.formats.fields import Field, Key

MAX_NESTING = 100


@dataclass(slots=True)
class Tree:
    """A value, and its members as trees. `size` and `depth` count what aliases bring in."""

    value: Any
    line: int
    spelling: str | None = None
    members: "dict[Key, Tree] | None" = None
    size: int = 1
    depth: int = 0

    def find(self, path: tuple[Key, ...]) -> "Tree":
        """The value at `path`, or the nearest one that holds it."""
        tree = self
        for step in path:
            if not tree.members or step not in tree.members:
                break
            tree = tree.members[step]
        return tree

    def as_field(self, file: str) -> Field:
        return Field(self.value, _Source(file, self))


@dataclass(frozen=True)
class _Source:
    file: str
    tree: Tree

    def line(self, path: tuple[Key, ...]) -> int:
        return self.tree.find(path).line

    def spelling(self, path: tuple[Key, ...]) -> str | None:
        return self.tree.find(path).spelling
