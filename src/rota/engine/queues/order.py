"""Who goes first: among queues (O1 to O3), and among the jobs of a leaf (O4)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rota.engine.protocols import JobView
from rota.engine.queues.accounts import Account
from rota.engine.queues.line import Key
from rota.engine.queues.queue import Queue
from rota.engine.room.vectors import Vector
from rota.engine.work.jobs import JobState
from rota.model.units import FOREVER

if TYPE_CHECKING:
    from rota.engine.state import State

Standing = tuple[bool, float, float]
"""Whether a queue has reached its guarantee, its share, and a tie-break. Lower goes first."""


def standing(state: State, queue: Queue, used: Vector) -> Standing:
    """O3, were the queue's usage `used`."""
    guarantee = queue.guarantee
    if not guarantee.mask:
        share = state.tree.scale.share(used) / queue.config.weight
    elif (used + guarantee.probe) & guarantee.mask:
        share = state.tree.scale.share_above(used, guarantee.vector) / queue.config.weight
    else:
        return False, queue.guarantee_scale.share(used), 0
    if half_life := state.config.usage_half_life:
        # The past does not change within an instant, so the present settles ties.
        return True, queue.share_over_time(state.now, state.tree.scale, half_life) / queue.config.weight, share
    return True, share, 0


def user_share(state: State, user: Account) -> Key:
    scale, half_life = state.tree.scale, state.config.usage_half_life
    return (user.share_over_time(state.now, scale, half_life) if half_life else 0, scale.share(user.used))


def priority_seen(state: State, side: Sequence[Queue], priority: int) -> int:
    """A job's priority as the queue above `side` sees it (O2). `side` runs from the leaf upwards."""
    cluster_wide = state.config.priority_scope == "cluster"
    for queue in side:
        config = queue.config
        priority = config.priority_offset + (priority if cluster_wide and not config.priority_fence else 0)
    return priority


def job_key(state: State, job: JobState) -> Key:
    queue, lateness, rank = job.queue, 0, 0.0
    if (sla := job.sla) is not None:
        due = job.submitted_at + sla
        if due <= state.now:
            lateness = due - FOREVER
        else:
            queue.line.sorted_until = min(queue.line.sorted_until, due)
    if order := state.job_orders.get(queue.order):
        rank = order.job_rank(job)
    if state.hooks.job_rank:
        return (*(hook(job) for hook in state.hooks.job_rank), -job.spec.priority, lateness, rank, job.serial)
    return -job.spec.priority, lateness, rank, job.serial


class Fair:
    """`order: fair` is dominant resource fairness among jobs."""

    def __init__(self, state: State) -> None:
        self._tree = state.tree

    def job_rank(self, job: JobView) -> float:
        assert isinstance(job, JobState)
        return self._tree.scale.share(job.used)
