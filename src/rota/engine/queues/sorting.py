"""Puts a leaf's line in order again, where the jobs' keys may have changed since they joined it (O4)."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from rota.engine.pausing import Pausable
from rota.engine.queues.order import job_key
from rota.engine.queues.queue import Queue
from rota.engine.work.jobs import JobState
from rota.model.units import FOREVER

if TYPE_CHECKING:
    from rota.engine.state import State

T = TypeVar("T")

BATCH = 128
JOBS_PER_STEP = 4


def needs_sorting(state: State, leaf: Queue) -> bool:
    line = leaf.line
    return line.unsorted or line.sorted_until <= state.now or bool(state.hooks.job_rank) or _needs_review(state, leaf)


def sort_line(state: State, leaf: Queue) -> Pausable[None]:
    """The line keeps its old order until every new key is known."""
    line, jobs = leaf.line, list(leaf.line)
    line.unsorted, line.sorted_until = True, FOREVER
    if _needs_review(state, leaf):
        state.responsive.review(leaf, (yield from _for_each(state, jobs, state.responsive.work)))
    line.sort((yield from _for_each(state, jobs, partial(job_key, state))))


def _needs_review(state: State, leaf: Queue) -> bool:
    return leaf.order == "responsive" and leaf.line.review_at <= state.now


def _for_each(state: State, jobs: list[JobState], measure: Callable[[JobState], T]) -> Pausable[list[T]]:
    measures: list[T] = []
    for first in range(0, len(jobs), BATCH):
        if first and state.effort >= state.pause_at:
            yield
        measures += map(measure, batch := jobs[first : first + BATCH])
        state.effort += len(batch) // JOBS_PER_STEP
    return measures
