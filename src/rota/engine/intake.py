"""What each event does to the state."""

from typing import assert_never

from rota.engine import changes
from rota.engine.history import restore_history
from rota.engine.state import State
from rota.engine.work import arrivals, endings
from rota.engine.work.adopting import adopt, restore_holds
from rota.engine.work.claims import dissolve_all
from rota.engine.work.lining import requeue
from rota.model import events
from rota.model.bookings import Booking, BookingAccepted
from rota.model.jobs import FoundTask, split_task_name

OfJob = events.JobUpdated | events.JobCancelled | events.TaskFound | events.TaskReturned
OfCalendar = (
    events.BookingRequested
    | events.BookingRestored
    | events.BookingCancelled
    | events.DrainPlanned
    | events.DrainsCancelled
)


def take_in(state: State, event: events.Event) -> None:
    if isinstance(event, events.TaskEnded):
        if job := state.jobs.get(event.job):
            endings.end_task(state, job, event.task, event.outcome)
    elif isinstance(event, events.JobSubmitted):
        changes.take_in_cluster_size(state)
        job = arrivals.submit(state, event.job, event.progress)
        if job and event.progress:
            restore_holds(state, job, event.progress.holds)
            endings.end_if_over(state, job)
    elif isinstance(event, events.NodeSeen):
        state.index.see(event.node)
    elif isinstance(event, events.NodeLost):
        if node := state.index.nodes.get(event.node):
            endings.lose_node(state, node)
    elif isinstance(event, events.ConfigChanged):
        changes.configure(state, event.config)
    elif isinstance(event, events.History):
        restore_history(state, event)
    elif isinstance(event, events.FiltersChanged):
        changes.replan_holds(state)
    elif isinstance(event, OfJob):
        _change_job(state, event)
    else:
        _change_calendar(state, event)


def _change_job(state: State, event: OfJob) -> None:
    if (job := state.jobs.get(event.job.id if isinstance(event, events.JobUpdated) else event.job)) is None:
        return
    match event:
        case events.JobUpdated():
            arrivals.update(state, job, event.job)
        case events.JobCancelled():
            endings.cancel(state, job)
        case events.TaskReturned():
            endings.return_task(state, job, event.task)
        case events.TaskFound():
            name, index = split_task_name(event.task)
            if group := job.group(name):
                dissolve_all(state, endings.holds_promising(group, index))
            adopt(state, job, FoundTask(task=event.task, node=event.node))
            requeue(state, job)
        case _:
            assert_never(event)


def _change_calendar(state: State, event: OfCalendar) -> None:
    changes.take_in_cluster_size(state)
    match event:
        case events.BookingRequested():
            answer = state.calendar.plan(event.request)
            if not isinstance(answer, Booking):
                state.decisions.append(answer)
                return
            state.decisions += [BookingAccepted(answer), *state.calendar.add(answer)]
        case events.BookingRestored():
            state.decisions += state.calendar.add(event.booking)
        case events.BookingCancelled():
            state.decisions += state.calendar.cancel(event.booking)
        case events.DrainPlanned():
            state.drains = [*(drain for drain in state.drains if drain != event.drain), event.drain]
            state.drains_version += 1
        case events.DrainsCancelled():
            state.drains = [drain for drain in state.drains if drain.node != event.node]
            state.drains_version += 1
        case _:
            assert_never(event)
    changes.calendar_changed(state)
