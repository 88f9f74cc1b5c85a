"""One pass through the tree: whose turn is next (O1). Each parent keeps a heap of its children that have work."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from heapq import heapify, heappop, heapreplace
from typing import TYPE_CHECKING, Any

from rota.engine.queues.order import priority_seen, standing, user_share
from rota.engine.queues.queue import Queue
from rota.engine.work.jobs import JobState

if TYPE_CHECKING:
    from rota.engine.state import State

Entry = tuple[Any, ...]
"""A child's place in its parent's heap, with the child itself last."""


class Turns:
    def __init__(self, state: State, leaves: Sequence[Queue]) -> None:
        self._state = state
        self._user_share = partial(user_share, state)
        self._cluster_wide = state.config.priority_scope == "cluster"
        self._heaps: dict[Queue, list[Entry]] = {}
        self._entered: set[Queue] = set()
        for leaf in leaves:
            leaf.line.rewind()
            self._enter(leaf)
        if len(leaves) > 1:
            self.reorder()

    def reorder(self) -> None:
        """Work out every place again, after usage has changed in queues whose turn it was not."""
        heaps = self._heaps
        for queue in self._entered:
            queue.line.reorder_users()
        for parent in sorted(heaps, key=lambda queue: -len(queue.lineage)):
            heap = heaps[parent]
            heap[:] = [entry for entry in heap if self._has_work(entry[-1])]
            if len(heap) > 1:
                heap[:] = [self._entry(entry[-1]) for entry in heap]
                heapify(heap)

    def next(self) -> JobState | None:
        queue = self._state.tree.root
        while heap := self._heaps.get(queue):
            queue = heap[0][-1]
        return queue.line.head(self._user_share) if queue.parent else None

    def taken(self, leaf: Queue) -> None:
        """The leaf has had its turn: put it and its ancestors in their new places."""
        heaps, queue = self._heaps, leaf
        busy = leaf.line.head(self._user_share) is not None
        while (parent := queue.parent) is not None:
            heap = heaps[parent]
            if not busy:
                heappop(heap)
                # A leaf that a new configuration has made a parent may still have jobs of its own.
                busy = bool(heap or parent.line.strands) and self._has_work(parent)
            elif len(heap) > 1:
                heapreplace(heap, self._entry(queue))
            queue = parent

    def _enter(self, queue: Queue) -> None:
        while (parent := queue.parent) is not None and queue not in self._entered:
            self._entered.add(queue)
            self._heaps.setdefault(parent, []).append((queue,))
            queue = parent

    def _has_work(self, queue: Queue) -> bool:
        return bool(self._heaps.get(queue)) or queue.line.head(self._user_share) is not None

    def _entry(self, queue: Queue) -> Entry:
        state = self._state
        reached, share, tie = standing(state, queue, queue.used)
        priority = self._priority(queue) if self._cluster_wide else queue.config.priority_offset
        entry = reached, -priority, share, tie, queue.served, queue.position, queue
        return (*(hook(queue) for hook in state.hooks.queue_rank), *entry) if state.hooks.queue_rank else entry

    def _priority(self, queue: Queue) -> int:
        if heap := self._heaps.get(queue):
            offered = self._priority(heap[0][-1])
        else:
            head = queue.line.head(self._user_share)
            offered = head.spec.priority if head else 0
        return priority_seen(self._state, (queue,), offered)
