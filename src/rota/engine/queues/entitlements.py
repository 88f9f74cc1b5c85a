"""What each queue may claim back: its guarantee, or with `reclaim_to: fair_share`, its fair share (P2, P8)."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import TYPE_CHECKING

from rota.engine.placing.obstacles import lacks_only_room
from rota.engine.queues.queue import Queue
from rota.engine.room.vectors import Amounts, Mask, Vector
from rota.engine.work.units import Unit
from rota.model.units import FOREVER, MAX_AMOUNT

if TYPE_CHECKING:
    from rota.engine.state import State

UNLIMITED = MAX_AMOUNT * FOREVER


def know_entitlements(state: State) -> None:
    """Starts and evictions move tasks between running and waiting, so the shares hold for a whole pass."""
    if state.config.reclaim_to == "fair_share" and not state.fair_shares_known:
        state.fair_shares_known = True
        _share_out(state)


def revise_entitlements(state: State) -> bool:
    """A start can bring a job to a limit, and what that stops no longer counts (P8). True if a share has changed."""
    if not (state.fair_shares_known and any(leaf.limited for leaf in state.waiting_queues)):
        return False
    before = [queue.entitlement.vector for queue in state.tree.queues.values()]
    _share_out(state)
    return before != [queue.entitlement.vector for queue in state.tree.queues.values()]


def guarantor(side: Sequence[Queue], unit: Unit) -> Queue | None:
    """The highest queue on a side with an entitlement to something that the unit requests."""
    return next((queue for queue in reversed(side) if queue.entitlement.mask & unit.request.mask), None)


def holds_in(queue: Queue, used: Vector, request: Amounts) -> Mask:
    """The requested resources in which the queue's entitlement would hold, with the request on top of `used`."""
    due = queue.entitlement
    return due.mask & request.mask & ~due.exceeded_by(used + request.vector)


def within_entitlement(state: State, side: Sequence[Queue], unit: Unit) -> bool:
    know_entitlements(state)
    queue = guarantor(side, unit)
    return queue is not None and _stays_within(queue, unit.request)


def may_be_within(state: State, leaf: Queue, requests: Sequence[Amounts]) -> bool:
    """False where, with any of these requests, a unit of the leaf is `within_entitlement` on no side."""
    know_entitlements(state)
    return any([_stays_within(queue, request) for queue in leaf.lineage[:-1] for request in requests])


def has_headroom(leaf: Queue, requests: Sequence[Amounts]) -> bool:
    """Whether an entitlement of the leaf or above would hold in even one resource, as any reclaiming needs (P2)."""
    return any([holds_in(queue, queue.used, request) for queue in leaf.lineage[:-1] for request in requests])


def _stays_within(queue: Queue, request: Amounts) -> bool:
    named = queue.entitlement.mask & request.mask
    return bool(named) and holds_in(queue, queue.used, request) == named


def _share_out(state: State) -> None:
    root, totals = state.tree.root, state.tree.totals
    wants: dict[Queue, dict[str, int]] = {}
    _find_wants(state, root, wants)
    shares: dict[Queue, dict[str, int]] = {queue: {} for queue in wants}
    shares[root] = {name: min(total, wants[root].get(name, 0)) for name, total in totals.items()}
    for parent in state.tree.queues.values():
        children = list(parent.children.values())
        for name, amount in shares[parent].items() if children else ():
            for child, part in zip(children, _divide(amount, name, children, wants), strict=True):
                shares[child][name] = part
    for queue, share in shares.items():
        queue.entitlement = state.lanes.amounts(share)
    state.hopes.donors_at = None


def _find_wants(state: State, queue: Queue, wants: dict[Queue, dict[str, int]]) -> Vector:
    """What a queue's running tasks, and those that only lack room, request, up to its `max`."""
    wanted = queue.used - sum(child.used for child in queue.children.values())
    wanted += sum(_find_wants(state, child, wants) for child in queue.children.values())
    for job in queue.line:
        ready = [unit for unit in job.units if lacks_only_room(state, unit)]
        groups = job.groups if ready and ready[0].minimum else [unit.parts[0][0] for unit in ready]
        wanted += sum(group.shape.request.vector * group.startable for group in groups)
    amounts = state.lanes.unpack(wanted)
    wants[queue] = {name: min(amount, queue.max.get(name, UNLIMITED)) for name, amount in amounts.items()}
    return state.lanes.pack(wants[queue])


def _divide(amount: int, name: str, children: Sequence[Queue], wants: dict[Queue, dict[str, int]]) -> list[int]:
    caps = [wants[child].get(name, 0) for child in children]
    guarantees = [child.guaranteed.get(name, 0) for child in children]
    firsts = _fill(amount, list(map(min, guarantees, caps)), list(map(Fraction, guarantees)))
    spaces = [cap - first for cap, first in zip(caps, firsts, strict=True)]
    rests = _fill(amount - sum(firsts), spaces, [Fraction(child.config.weight) for child in children])
    return [first + rest for first, rest in zip(firsts, rests, strict=True)]


def _fill(amount: int, caps: Sequence[int], weights: Sequence[Fraction]) -> list[int]:
    """Divide by weight, passing on what is above a cap to the others."""
    parts = [0] * len(caps)
    takers = sorted((index for index, cap in enumerate(caps) if cap), key=lambda index: caps[index] / weights[index])
    weight_left = sum(weights[index] for index in takers)
    for index in takers:
        parts[index] = min(caps[index], int(amount * weights[index] / weight_left))
        amount -= parts[index]
        weight_left -= weights[index]
    return parts
