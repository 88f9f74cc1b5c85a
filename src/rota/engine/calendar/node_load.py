"""What is taken on every node, stretch by stretch, and how many pieces fit beside it."""

from collections.abc import Mapping, Sequence

import numpy as np

from rota.engine.calendar.board import Board
from rota.engine.calendar.devices import gpu_room, usable_by_shares
from rota.engine.calendar.rows import CLOSED, COUNT, DRAIN, END, NODE, OWNER, START, Rows, select
from rota.engine.calendar.steps import Ints, stack
from rota.model.units import GPU, ONE

_LANE_BITS = 44
LANE = 1 << _LANE_BITS
"""Longer than all time. The nodes lie end to end on one axis, so that one pass over it serves them all."""


class NodeLoad:
    """Stretch `i` is on `node[i]`, from `start[i]` to `end[i]`. Outside its stretches a node is empty."""

    def __init__(self, board: Board, rows: Rows, resources: Sequence[str]) -> None:
        if (rows[NODE] < 0).any():
            rows = select(rows, rows[NODE] >= 0)
        self._fleet = board.fleet
        self._sizes, shares = share_counts(board, rows) if GPU in resources else ([], [])
        named = [*resources, CLOSED] if (rows[OWNER] == DRAIN).any() else resources
        lane = rows[NODE] << _LANE_BITS
        load = stack(lane + rows[START], lane + rows[END], np.array([*board.names.amounts(rows, named), *shares]))
        lane = load.times >> _LANE_BITS
        inner = np.flatnonzero(lane[:-1] == lane[1:])
        self.node = lane[inner]
        self.start, self.end = load.times[inner] & (LANE - 1), load.times[inner + 1] & (LANE - 1)
        lines = load.values.take(inner, axis=1)
        self._taken, self._shares = dict(zip(named, lines, strict=False)), lines[len(named) :]
        self._free = {name: self._fleet.capacity(name)[self.node] - self._taken[name] for name in resources}

    def room(self, each: Mapping[str, int], most: int) -> Ints:
        """How many pieces fit in each stretch, up to `most`."""
        room = np.full(len(self.node), most)
        for resource, amount in each.items():
            is_share = resource == GPU and amount < ONE and not self._sizes
            free = self._free[resource]
            room = fitting(room, usable_by_shares(free, amount) if is_share else free, amount)
        if self._sizes:
            room = np.clip(self._on_devices(each[GPU]), 0, room)
        return np.where(self._taken[CLOSED] > 0, 0, room) if CLOSED in self._taken else room

    def overfull(self) -> Ints:
        """The nodes on which more is taken than there is, or anything during a drain."""
        over = np.any([free < 0 for free in self._free.values()], axis=0)
        if self._sizes:
            over |= self._on_devices(ONE) < 0
        if CLOSED in self._taken:
            over |= (self._taken[CLOSED] > 0) & np.any([self._taken[name] > 0 for name in self._free], axis=0)
        return np.unique(self.node[over])

    def _on_devices(self, each: int) -> Ints:
        lines = np.vstack([self._fleet.capacity(GPU)[self.node], self._taken[GPU], self._shares]).astype(np.int64)
        states, index = np.unique(lines, axis=1, return_inverse=True)
        room = [
            gpu_room(capacity, taken, tuple(zip(self._sizes, counts, strict=True)), each)
            for capacity, taken, *counts in states.T.tolist()
        ]
        result: Ints = np.array(room, dtype=np.int64)[index.ravel()]
        return result


def fitting(room: Ints, free: Ints, each: int) -> Ints:
    """`room`, lowered to how many times `each` goes into what is free."""
    if free.dtype != object and each > np.iinfo(np.int64).max:
        return np.zeros_like(room)
    result: Ints = np.minimum(room, np.maximum(free, 0) // each).astype(np.int64, copy=False)
    return result


def share_counts(board: Board, rows: Rows) -> tuple[list[int], list[Ints]]:
    """The sizes of the GPU shares among the claims, and for each size how many each claim has."""
    each = board.names.each(rows, GPU)
    sizes: list[int] = np.unique(each[(each > 0) & (each < ONE)]).tolist()
    if sizes:
        board.effort.spend(len(sizes) * len(each))
    return sizes, [np.where(each == size, rows[COUNT], 0) for size in sizes]
