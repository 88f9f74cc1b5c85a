"""The `shuffle` action: every so often, evict or move the tasks that the strategies name (S1 to S3)."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from rota.engine.controls import Cluster
from rota.engine.evicting.defragment import defragment
from rota.engine.evicting.moves import mark, was_shuffled
from rota.engine.evicting.rebalance import rebalance
from rota.engine.evicting.rule import Rule
from rota.engine.evicting.takings import Takings
from rota.engine.pausing import Pausable
from rota.engine.protocols import ClusterView, RunningTask
from rota.engine.work.jobs import Run
from rota.model.config import Defragment, LowUtilization, PriorityBelow
from rota.model.units import FOREVER, Millis

if TYPE_CHECKING:
    from rota.engine.state import State

MOST_PUT_OFF = 8  # Rounds. A busy cluster decides something in every one.


def next_shuffle(state: State) -> Millis:
    if not state.shuffles:
        return FOREVER
    every = max(state.config.shuffle.every, 1)
    return (max(state.shuffled_at, 0) // every + 1) * every


def rouse_shuffle(state: State) -> None:
    """A shuffle that found nothing sleeps until something may have changed. The ticks that it missed are not due."""
    state.shuffled_at, state.shuffle_is_idle = max(state.shuffled_at, state.now - 1), False


def shuffle(state: State) -> Pausable[None]:
    """One that an event cuts short stays due, and begins again."""
    if state.decisions and state.shuffle_put_off < MOST_PUT_OFF:
        # It comes once the engine has decided, so this round's decisions go out first, and it stays due.
        state.shuffle_put_off += 1
        return
    began, before, cluster = state.now, state.moment, Cluster(state)
    just_started = state.first_unsent <= state.serial
    for place, strategy in enumerate(state.config.shuffle.strategies):
        match strategy:
            case PriorityBelow():
                yield from _evict_once(state, "priority-below", LowPriority(strategy).shuffle_victims(cluster))
            case LowUtilization():
                yield from rebalance(state, strategy, state.low_nodes.setdefault(place, set()))
            case Defragment():
                yield from defragment(state)
    for tier in state.hooks.shuffle_victims:
        named = [(name, victims) for name, ask in tier if (victims := ask(cluster))]
        for name, victims in named:
            yield from _evict_once(state, name, victims)
        if named:
            break
    state.shuffled_at, state.shuffle_put_off, state.low_nodes = began, 0, {}
    state.shuffle_is_idle = state.moment == before and not just_started


class LowPriority:
    def __init__(self, strategy: PriorityBelow) -> None:
        self._priority = strategy.priority

    def shuffle_victims(self, cluster: ClusterView) -> Iterator[RunningTask]:
        return (task for task in cluster.running if task.priority < self._priority)


def _evict_once(state: State, strategy: str, tasks: Iterable[object]) -> Pausable[None]:
    """A strategy takes each task at most once, so that one which runs for longer than the period can finish."""
    rule = Rule(state, "shuffle")
    takings, named = Takings(rule), set[Run]()
    for run in tasks:
        if state.effort >= state.pause_at:
            yield
        if not isinstance(run, Run) or run.job.runs.get(run.name) is not run:
            continue
        if run.serial < state.first_unsent and not was_shuffled(run, strategy) and rule.may_take(run, 0):
            named.add(run)
            if run not in takings.runs:
                takings.push(run, 0)
    mark(takings.runs, strategy)
    takings.carry_out(named)
