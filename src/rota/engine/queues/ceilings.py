"""Limits on usage and on jobs: a queue's own, and the allowances of its users and groups (L1, L2)."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from rota.engine.room.shapes import Need, Shape
from rota.engine.room.timeline import Track, every_hold
from rota.engine.room.vectors import Amounts, Lanes, Mask, Vector
from rota.model.config import EVERYONE, Limit, Quota
from rota.model.units import Millis, Resources


class Holder(NamedTuple):
    """Whose allowance it is, and under which entry of a queue's `limits`."""

    entry: int
    user: str | None = None
    group: str | None = None


class Ceiling(Track):
    """Unlike usage, its room stays taken until an evicted task has stopped."""

    __slots__ = ("holder", "jobs", "limit", "max_jobs", "path", "quota")

    def __init__(self, lanes: Lanes, path: str, quota: Quota, max_jobs: int | None, holder: Holder | None) -> None:
        super().__init__(lanes)
        self.path, self.holder = path, holder
        self.quota, self.max_jobs = quota, max_jobs
        self.limit = lanes.amounts({})
        self.jobs = 0

    def set_limit(self, resources: Resources) -> None:
        limit = self.lanes.amounts(resources)
        self.room += limit.vector - self.limit.vector
        self.limit = limit

    @property
    def used(self) -> Vector:
        return self.limit.vector - self.room

    def lacks(self, request: Amounts, room: Vector) -> Mask:
        return request.lacking_in(room) & self.limit.mask

    def has_room(self, need: Need, now: Millis, *, despite_holds: bool) -> bool:
        shape, size = (need, 1) if isinstance(need, Shape) else (need.shape, need.size)
        request, others = shape.request, shape.request.vector * (size - 1)
        if self.lacks(request, self.room - others):
            return False
        claims = self.claims_during(now, shape.end(now), every_hold) if self.claims and not despite_holds else ()
        return not claims or not any([self.lacks(request, room - others) for _, room in self.low_points(now, claims)])

    def admits_a_job(self) -> bool:
        return self.max_jobs is None or self.jobs < self.max_jobs

    def is_exceeded(self) -> bool:
        return bool(self.limit.exceeded_by(self.used)) or self.has_too_many_jobs()

    def has_too_many_jobs(self) -> bool:
        return self.max_jobs is not None and self.jobs > self.max_jobs

    def describe(self) -> str:
        if self.holder is None:
            return f"queue {self.path}"
        if self.holder.user is not None:
            return f"user {self.holder.user} in {self.path}"
        group = "users of no named group" if self.holder.group == EVERYONE else f"group {self.holder.group}"
        return f"{group} in {self.path}"


def holders(limits: Sequence[Limit], user: str, groups: Collection[str]) -> Iterator[Holder]:
    """The allowances that one user's jobs count against."""
    own = [entry for entry, limit in enumerate(limits) if user in limit.users]
    for entry in own or [entry for entry, limit in enumerate(limits) if EVERYONE in limit.users]:
        yield Holder(entry, user=user)
    shared = [Holder(e, group=name) for e, limit in enumerate(limits) for name in limit.groups if name in groups]
    yield from shared or [Holder(e, group=EVERYONE) for e, limit in enumerate(limits) if EVERYONE in limit.groups]
