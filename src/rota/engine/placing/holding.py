"""Making holds, and keeping them true as the cluster changes (H1, H2, H4, H5)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rota.engine.pausing import Pausable
from rota.engine.placing.obstacles import could_ever_fit, too_low_a_max
from rota.engine.placing.planning import Plan, best_at_a_glance, is_one_task, plan_hold
from rota.engine.placing.precedence import outranks
from rota.engine.work.claims import drop_hold, stake, unstake
from rota.engine.work.holds import Hold, Layout, node_names
from rota.engine.work.jobs import JobState
from rota.engine.work.lining import requeue
from rota.engine.work.units import Unit
from rota.model.decisions import Held
from rota.model.units import FOREVER, Millis

if TYPE_CHECKING:
    from rota.engine.state import State

LAID_EXACTLY = 12  # The open-ended hold of a gang with more tasks is not moved for every release.
MOST_RETAKEN = 3  # In a round, with no start between. Holds that give way to each other in a ring would never settle.


def _has_hold_for(state: State, queue_holds: list[Hold], priority: int) -> bool:
    """Whether a leaf has a hold to spare, or one that a job of this priority may take over."""
    return len(queue_holds) < state.config.holds or any(hold.job.spec.priority < priority for hold in queue_holds)


def _is_resting(state: State, job: JobState) -> bool:
    """After a lapse, a job gets no hold for a while."""
    if job.memory is None or job.memory.no_hold_until <= state.now:
        return False
    state.lapse_at(job.memory.no_hold_until)
    return True


def try_hold(state: State, unit: Unit) -> bool:
    job = unit.job
    holds = job.queue.holds
    if job.hold or not _has_hold_for(state, holds, job.spec.priority) or _is_resting(state, job):
        return False
    if job.awaits_minimum() or (job.queue.order == "responsive" and state.responsive.puts_off_hold(unit)):
        return False
    if state.holds_made[job, state.serial] >= MOST_RETAKEN:
        return False
    plan = plan_hold(state, unit)
    if plan is None or not _is_useful(state, unit, plan):
        return False
    state.holds_made[job, state.serial] += 1
    if len(holds) >= state.config.holds:
        give_up(state, min(reversed(holds), key=lambda hold: hold.job.spec.priority))
    hold = Hold(job, unit, made_at=state.now)
    enlist(state, hold)
    _follow(state, hold, plan)
    _watch(state, hold)
    requeue(state, job)
    return True


def enlist(state: State, hold: Hold) -> None:
    """A new hold goes after the others, but ahead of the last few if they all give way to it."""
    holds = state.holds
    place = len(holds)
    while place and outranks(state, hold.unit, holds[place - 1].unit):
        place -= 1
    holds.insert(place, hold)
    for position in range(place, len(holds)):
        holds[position].place = holds[position - 1].place + 1 if position else 0
    hold.job.hold = hold
    hold.job.queue.holds.append(hold)


def give_up(state: State, hold: Hold) -> None:
    drop_hold(state, hold)
    requeue(state, hold.job)


def review_holds(state: State) -> Pausable[None]:
    """Move each hold, earliest first, to wherever its unit now fits soonest."""
    for hold in list(state.holds):
        if state.effort >= state.pause_at:
            yield
        if hold.lapses_at is not None and hold.lapses_at <= state.now:
            _lapse(state, hold)
        elif hold.stale or hold.seen != state.index.openings.end or _is_behind(state, hold):
            _review(state, hold)
        if hold.job.hold is hold:
            _watch(state, hold)
    for hold in state.holds:
        hold.seen = state.index.openings.end  # What a later hold has let go of was never in an earlier one's way.
    state.holds_displaced = False


def is_due(state: State, hold: Hold) -> bool:
    return hold.start is not None and hold.start <= state.now


def awaits_a_stop(job: JobState, layout: Layout, by: Millis) -> bool:
    """Whether a task that should be gone by then still has some of the room that the job would take."""
    return any(track.room_at(by) != track.room for track in (*layout, *job.ceilings))


def _is_behind(state: State, hold: Hold) -> bool:
    return hold.capped or (hold.start is not None and hold.start < state.now)


def _review(state: State, hold: Hold) -> None:
    unit = hold.unit
    if (hold.stale and not could_ever_fit(state, unit)) or (unit.job.ceilings and too_low_a_max(unit)):
        give_up(state, hold)
        return
    plan = None
    if is_one_task(unit) and not (hold.stale or hold.capped):
        opened = state.index.opened_since(hold.seen)
        node = None if opened is None else best_at_a_glance(state, hold, opened)
        if node in hold.layout:
            hold.seen = state.index.openings.end
            return
        if node is not None:
            plan = Plan(None, {node: list(unit.parts)}, capped=False)
        elif opened is not None:
            plan = plan_hold(state, unit, {**hold.layout, **opened})
    elif hold.start is None and unit.size > LAID_EXACTLY and not (hold.stale or hold.capped):
        # Laying out a large gang is dear, so it moves only once a fair part of it could be better placed.
        hold.drift += state.index.openings.end - hold.seen
        plan = plan_hold(state, unit, keep=hold.layout) if hold.drift < unit.size // 4 else None
        hold.drift *= plan is not None
    if plan is None or _or_never(plan.start) > max(_or_never(hold.start), state.now):
        plan = plan_hold(state, unit)
    if plan is None or (plan.start is None and not state.config.hold_timeout):
        give_up(state, hold)
    else:
        _follow(state, hold, plan)


def _follow(state: State, hold: Hold, plan: Plan) -> None:
    hold.stale, hold.capped = False, plan.capped
    if not hold.claims or (plan.start, plan.layout) != (hold.start, hold.layout):
        if hold.claims:
            unstake(state, hold)
        if plan.start is not None:
            hold.lapses_at = None
        elif hold.lapses_at is None:
            hold.made_at = state.now if hold.start is not None else hold.made_at
            hold.lapses_at = min(hold.made_at + (state.config.hold_timeout << hold.job.lapses()), FOREVER)
        hold.start, hold.layout = plan.start, plan.layout
        stake(state, hold)
        for track in (*plan.layout, *hold.job.ceilings):
            for claim in track.claims:
                if claim.hold.place > hold.place:
                    claim.hold.stale = state.holds_displaced = True
        if not is_due(state, hold):
            state.decisions.append(Held(hold.job.id, hold.job.queue.path, node_names(plan.layout), plan.start))
    hold.seen = state.index.openings.end


def _watch(state: State, hold: Hold) -> None:
    if hold.start is not None:
        state.wake_at(hold.start)
    elif hold.lapses_at is not None:
        state.lapse_at(hold.lapses_at)


def _is_useful(state: State, unit: Unit, plan: Plan) -> bool:
    if plan.start is None:
        return state.config.hold_timeout > 0
    # A unit that fits now and yet did not start is waiting for a task to stop, or else for something other than room.
    return plan.start > state.now or awaits_a_stop(unit.job, plan.layout, state.now)


def _lapse(state: State, hold: Hold) -> None:
    memory = hold.job.remembers()
    memory.lapses += 1
    memory.no_hold_until = state.now + state.config.hold_timeout
    give_up(state, hold)


def _or_never(start: Millis | None) -> Millis:
    return FOREVER if start is None else start
