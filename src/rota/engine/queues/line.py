"""The waiting jobs of one leaf, in order (O4), and how far the current pass has got through them."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from heapq import heappop, heapreplace
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

from rota.model.units import FOREVER

if TYPE_CHECKING:
    from rota.engine.queues.accounts import Account
    from rota.engine.room.shapes import Need
    from rota.engine.room.vectors import Amounts
    from rota.engine.work.jobs import JobState

Key = tuple[float, ...]
"""Plugins' ranks, priority and lateness, then the rank by `order` and the serial. Lower goes first."""

_by_key = attrgetter("key")


@dataclass(slots=True, eq=False)
class Kind:
    """Jobs that ask for the same, on the same terms. When one cannot start, the others need not be tried."""

    signature: Hashable
    needs: tuple[Need, ...]  # One for each unit, without which it cannot start. Empty for a job with a hold.
    requests: tuple[Amounts, ...]  # Of each unit.
    priority: int
    may_preempt: bool
    jobs: int = 0


class Strand:
    """A whole line, or under `user-fair` one user's part of it."""

    __slots__ = ("jobs", "passed")

    def __init__(self) -> None:
        self.jobs: list[JobState] = []
        self.passed = 0


class _Place(NamedTuple):
    """A user's next job. Keys end in serials, so no two ranks are equal."""

    rank: tuple[Key, Key, Key]
    job: JobState
    user: Account


class Line:
    __slots__ = (
        "_users",
        "claimants",
        "kinds",
        "needs",
        "patience",
        "refused",
        "review_at",
        "sorted_until",
        "strands",
        "unsorted",
    )

    def __init__(self) -> None:
        self.strands: dict[Account | None, Strand] = {}
        self.kinds: dict[Hashable, Kind] = {}
        self.needs: dict[Need, int] = {}  # How many of the kinds have each.
        self.claimants = 0  # Jobs with a hold, ordinary or firm, which always have their turn.
        self.refused: set[Kind] = set()
        self._users: list[_Place] | None = None  # Under `user-fair`, a heap for the current pass.
        self.unsorted = False
        self.sorted_until = FOREVER
        self.patience = self.review_at = 0  # For `order: responsive`.

    def __iter__(self) -> Iterator[JobState]:
        return (job for strand in self.strands.values() for job in strand.jobs)

    def add(self, job: JobState, key: Key, kind: Kind) -> bool:
        """False if the pass has already gone past its place."""
        kind = job.kind = self.kinds.setdefault(kind.signature, kind)
        kind.jobs += 1
        if kind.jobs == 1:
            self.claimants += not kind.needs
            for need in kind.needs:
                self.needs[need] = self.needs.get(need, 0) + 1
        job.key = key
        if self._users is not None and not (self._users and self._users[0].user is job.user_account):
            self._users = None
        if (strand := self.strands.get(job.user_account)) is None:
            strand = self.strands[job.user_account] = Strand()
        jobs = strand.jobs
        place = len(jobs) if not jobs or jobs[-1].key < key else bisect_left(jobs, key, key=_by_key)
        jobs.insert(place, job)
        if place >= strand.passed:
            return True
        strand.passed += 1
        return False

    def remove(self, job: JobState) -> None:
        kind, job.kind = job.kind, None
        assert kind
        kind.jobs -= 1
        if not kind.jobs:
            del self.kinds[kind.signature]
            self.refused.discard(kind)
            self.claimants -= not kind.needs
            for need in kind.needs:
                if left := self.needs.pop(need) - 1:
                    self.needs[need] = left
        strand = self.strands[job.user_account]
        jobs = strand.jobs
        place = 0 if jobs[0] is job else bisect_left(jobs, job.key, key=_by_key)
        del jobs[place]
        strand.passed -= place < strand.passed
        if not jobs:
            del self.strands[job.user_account]

    def sort(self, keys: list[Key]) -> None:
        """By new keys, which are given in the line's present order."""
        self.unsorted = False
        for job, key in zip(self, keys, strict=True):
            job.key = key
        for strand in self.strands.values():
            strand.jobs.sort(key=_by_key)

    def rewind(self) -> None:
        self.refused.clear()
        self._users = None
        for strand in self.strands.values():
            strand.passed = 0

    def close(self) -> None:
        for strand in self.strands.values():
            strand.passed = len(strand.jobs)

    def head(self, share: Callable[[Account], Key]) -> JobState | None:
        """The next job of this pass."""
        if (whole := self.strands.get(None)) is not None:
            return whole.jobs[whole.passed] if whole.passed < len(whole.jobs) else None
        if self._users is None:
            self._users = sorted(place for user in self.strands if user and (place := self._place(user, share)))
        # A place that is out of date can only be too early, so it is enough to check the first.
        while self._users:
            place = self._place(self._users[0].user, share)
            if place is None:
                heappop(self._users)
                continue
            heapreplace(self._users, place)
            if self._users[0] is place:
                return place.job
        return None

    def _place(self, user: Account, share: Callable[[Account], Key]) -> _Place | None:
        strand = self.strands.get(user)
        if strand is None or strand.passed >= len(strand.jobs):
            return None
        job = strand.jobs[strand.passed]
        return _Place((job.key[:-2], share(user), job.key), job, user)

    def reorder_users(self) -> None:
        """Call when a user's share may have fallen."""
        self._users = None

    def pass_over(self, job: JobState) -> None:
        """Move past a job, and past every job after it that is of a refused kind."""
        strand, refused = self.strands[job.user_account], self.refused
        jobs = strand.jobs
        rest = range(bisect_left(jobs, job.key, key=_by_key) + 1, len(jobs) if len(refused) < len(self.kinds) else 0)
        strand.passed = next((place for place in rest if jobs[place].kind not in refused), len(jobs))
