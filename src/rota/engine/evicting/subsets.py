"""The cheapest set of some candidates that is enough (P6, P7)."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from rota.engine.evicting.ranking import is_rigid
from rota.engine.evicting.takings import Price, Step, Takings
from rota.engine.pausing import Pausable, at_once
from rota.engine.room.vectors import Mask
from rota.engine.work.jobs import JobState, Run
from rota.model.units import ONE

EXACT = 12
"""Up to this many candidates, every set that could be the best is tried."""

Candidate = tuple[Run, Mask]
"""A task, and what the claimant lacks where it runs."""

Enough = Callable[[], bool]
EnoughWithout = Callable[[Iterable[Run]], bool]
"""It is told which tasks have just been put back, so that it need look only where they run."""


class Offer(NamedTuple):
    price: Price
    steps: list[Step]

    def elastic_gang_broken(self) -> JobState | None:
        """Rigid gangs rank late, but nothing in a task's rank says that its elastic gang is down to the minimum."""
        return next((step.victim.job for step in self.steps if step.breaks_gang and not is_rigid(step.victim)), None)


def cheapest(takings: Takings, candidates: Iterable[Candidate], enough: Enough) -> Pausable[Offer | None]:
    """Candidates come most expendable first. `takings` is left as it was."""
    rest = iter(candidates)
    first = list(islice(rest, EXACT + 1))
    if len(first) <= EXACT:
        return _Exact(takings, first, enough).best
    seen: list[Candidate] = []
    unseen = _noting(chain(first, rest), seen)
    greedy, gentle = (yield from _greedy(takings, unseen, enough)), None
    if greedy is not None and greedy.elastic_gang_broken():
        harmless = (each for each in chain(seen.copy(), unseen) if not takings.breaks_gang(each[0]))
        gentle = yield from _greedy(takings, harmless, enough)
    if greedy is not None and len(greedy.steps) == 1 and greedy.steps[0].victim is first[0][0]:
        alone = len(greedy.steps[0].bundle) == 1
        return greedy if alone else _best_of(greedy, gentle, _Exact(takings, first[:EXACT], enough).best)
    # Small tasks rank first, but one large task may free no more than they do, and is then the better victim.
    seen = [*seen, *islice(unseen, max(8 * EXACT - len(seen), 0))]
    scale = takings.state.tree.scale
    by_size = sorted(seen, key=lambda each: -scale.size(each[0].shape.request.vector))
    unlike = {_likeness(run): (run, lacks) for run, lacks in reversed(seen)}
    largest_first = None if by_size == seen else (yield from _greedy(takings, by_size, enough))
    singles = [at_once(_greedy(takings, [each], enough)) for each in reversed(unlike.values())]
    return _best_of(greedy, gentle, largest_first, *singles)


def spare(takings: Takings, since: int, enough_without: EnoughWithout) -> Pausable[None]:
    """Drop each victim after the first `since` that is not needed, the most precious first."""
    before = None
    while len(takings.steps) != before:  # A victim may have been needed only for the claim on one that is spared (P2).
        before = len(takings.steps)
        yield from _spare_in_one_sweep(takings, since, enough_without)


def _spare_in_one_sweep(takings: Takings, since: int, enough_without: EnoughWithout) -> Pausable[None]:
    state, original = takings.state, takings.steps[since:]
    fallen: dict[JobState, Step] = {}
    for position in reversed(range(since, len(takings.steps))):
        state.effort += 1
        if state.effort >= state.pause_at:
            yield
        step = takings.steps[position]
        if (last := fallen.get(step.victim.job)) is not None:
            # One victim fewer may leave the gang standing, so the later ones are taken anew.
            undone = takings.back_to(position)
            if not (takings.replay(undone[1:]) and enough_without([*step.bundle, *last.bundle])):
                takings.back_to(position)
                takings.replay(undone)
            continue
        takings.remove(position)
        if not enough_without(step.bundle):
            takings.insert(position, step)
            if step.breaks_gang:
                fallen[step.victim.job] = step
    if len(takings.steps) - since < len(original):
        kept, takings.cost = takings.back_to(since), original[0].cost_before
        if not takings.replay(kept):  # For their costs. A plugin may veto a set that is only smaller.
            takings.back_to(since)
            takings.replay(original)


def _noting(candidates: Iterable[Candidate], seen: list[Candidate]) -> Iterator[Candidate]:
    for each in candidates:
        seen.append(each)
        yield each


def _greedy(takings: Takings, candidates: Iterable[Candidate], enough: Enough) -> Pausable[Offer | None]:
    state, depth = takings.state, len(takings.steps)
    for run, lacks in candidates:
        if state.effort >= state.pause_at:
            yield
        if run not in takings.runs and takings.push(run, lacks) and enough():
            if len(takings.steps) > depth + 1:
                yield from spare(takings, depth, lambda _: enough())
            price = takings.price(depth)
            return Offer(price, takings.back_to(depth))
    takings.back_to(depth)
    return None


def _best_of(*offers: Offer | None) -> Offer | None:
    return min(filter(None, offers), key=lambda offer: offer.price, default=None)


class _Exact:
    """Branch and bound."""

    def __init__(self, takings: Takings, candidates: Sequence[Candidate], enough: Enough) -> None:
        self.best: Offer | None = None
        self._takings, self._enough, self._depth = takings, enough, len(takings.steps)
        self._candidates = candidates
        self._likenesses = [_likeness(run) for run, _ in candidates]
        self._extend(0)

    def _extend(self, first: int) -> None:
        takings, tried = self._takings, set()
        for position in range(first, len(self._candidates)):
            run, lacks = self._candidates[position]
            likeness = self._likenesses[position]
            if run in takings.runs or likeness in tried or not takings.push(run, lacks):
                continue
            tried.add(likeness)
            if self.best is None or takings.bound() <= self.best.price[0]:
                if self._enough():
                    self._consider()
                elif self.best is None or takings.bound() < self.best.price[0]:
                    self._extend(position + 1)
            takings.pop()

    def _consider(self) -> None:
        price = self._takings.price(self._depth)
        if self.best is None or price < self.best.price:
            self.best = Offer(price, self._takings.steps[self._depth :])


def _likeness(run: Run) -> Hashable:
    """Of two tasks that are alike, the younger is always the better victim."""
    spec, shape = run.spec, run.shape
    gang = run.group if run.job.is_gang() else None
    device = run.gpus if 0 < shape.gpu < ONE else None
    rank = spec.preemptible, spec.originator, run.priority
    return run.node, run.job.queue, shape.request, shape.limit, spec.constraints, rank, gang, device
