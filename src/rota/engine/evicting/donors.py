"""Which leaves a claimant may take from, as far as the queues alone decide it (P1 to P3, P5)."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from rota.engine.queues.entitlements import know_entitlements
from rota.engine.queues.queue import Queue
from rota.engine.room.vectors import Mask
from rota.model.units import FOREVER

if TYPE_CHECKING:
    from rota.engine.state import State

Side = tuple[Queue, ...]


class Level(NamedTuple):
    """The leaves that meet the claimant's in one common queue, each with its side, and the claimant's own side."""

    own_side: Side
    donors: dict[Queue, Side]
    key: Hashable


class Lender(NamedTuple):
    """The leaves under one queue that have something to give, each with its side."""

    donors: dict[Queue, Side]
    key: Hashable


def preempts_above(state: State, leaf: Queue) -> int:
    """The lowest priority that runs in the leaf and could be preempted."""
    if not leaf.exposed_kinds or leaf.shields_tasks or "preempt" not in state.config.actions:
        return FOREVER
    return min(leaf.exposed_kinds)[0]


def levels(state: State, leaf: Queue) -> list[Level]:
    """Nearest first, and only those with a donor and with a guarantee on the claimant's side."""
    if not state.contested or "reclaim" not in state.config.actions:
        return []
    know_entitlements(state)
    hopes, moment = state.hopes, (state.moment, state.tree.version, state.now)
    if hopes.donors_at != moment:
        hopes.donors_at, hopes.levels, hopes.lenders = moment, {}, {}
    if (found := hopes.levels.get(leaf)) is None:
        found = hopes.levels[leaf] = list(_levels(state, leaf))
    return found


def above(queue: Queue) -> Mask:
    return queue.entitlement.exceeded_by(queue.used)


def _levels(state: State, leaf: Queue) -> Iterator[Level]:
    for height, top in enumerate(leaf.lineage[:-1], 1):
        if top.config.preemption == "fence":
            return
        own_side = leaf.lineage[:height]
        if any(queue.entitlement.mask for queue in own_side):
            siblings = [queue for queue in leaf.lineage[height].children.values() if queue is not top]
            lenders = [lender for sibling in siblings if sibling.used and (lender := _lender(state, sibling))]
            if lenders:
                donors = {donor: side for sides, _ in lenders for donor, side in sides.items()}
                yield Level(own_side, donors, tuple([key for _, key in lenders]))


def _lender(state: State, top: Queue) -> Lender | None:
    known = state.hopes.lenders
    if top not in known:
        sides = {side[0]: side for side in _donors(top, ())}
        key = hash(
            tuple([(queue.path, queue.entitlement.mask, above(queue)) for side in sides.values() for queue in side])
        )
        known[top] = Lender(sides, (top, key)) if sides else None
    return known[top]


def _donors(queue: Queue, upper: Side) -> Iterator[Side]:
    if queue.shields_tasks or not queue.config.reclaimable or not queue.used:
        return
    side = (queue, *upper)
    for uses in {uses for _, uses in queue.exposed_kinds}:
        if all(not each.entitlement.mask & uses or above(each) & uses for each in side):
            yield side
            break
    for child in queue.children.values():
        yield from _donors(child, side)
