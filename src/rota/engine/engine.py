"""The engine's one entrance."""

from collections.abc import Collection, Mapping

from rota.engine import changes
from rota.engine.evicting.shuffle import next_shuffle, rouse_shuffle
from rota.engine.history import history
from rota.engine.intake import take_in
from rota.engine.pausing import Pace, Pausable
from rota.engine.protocols import PluginLoader
from rota.engine.reports import status
from rota.engine.reports.audit import audit
from rota.engine.reports.explain import explain
from rota.engine.reports.snapshot import snapshot
from rota.engine.rounds import run_round
from rota.engine.state import State
from rota.engine.work.arrivals import new_job
from rota.engine.work.judging import judge
from rota.model.bookings import Booking, BookingAllowance, BookingRejected, BookingRequest, Piece
from rota.model.config import Config, full_path
from rota.model.decisions import Admitted, Decision, Rejected, Start
from rota.model.events import Event, History
from rota.model.jobs import Job, TaskGroup
from rota.model.nodes import Drain
from rota.model.reasons import Wait
from rota.model.units import FOREVER, Millis, Resources
from rota.model.views import HoldStatus, JobStatus, NodeStatus, QueueStatus, Rights, RunStatus

MOST_LAPSES = 10


class Engine:
    """Give it every event of an instant with `handle`, then call `decide`. Time never runs backwards."""

    def __init__(
        self,
        config: Config,
        *,
        now: Millis = 0,
        default_grace: Millis = 0,
        refused_jobs_wait: bool = False,
        default_calendar: bool = False,
        load_plugin: PluginLoader | None = None,
        driver_plugins: Mapping[str, object] | None = None,
    ) -> None:
        self._state = State(
            now=now,
            default_grace=default_grace,
            refused_jobs_wait=refused_jobs_wait,
            default_calendar=default_calendar,
            load_plugin=load_plugin,
            driver_plugins=driver_plugins or {},
        )
        self._paused: Pausable[None] | None = None
        self._pace = Pace()
        changes.configure(self._state, config)

    def handle(self, now: Millis, event: Event) -> list[Decision]:
        """Take in one event, and return what follows from it alone. Unknown jobs, tasks and nodes are ignored."""
        state = self._state
        state.changed_at = state.now = now if now > state.now else state.now
        if state.shuffle_is_idle:
            rouse_shuffle(state)
        if self._paused is not None:
            self._pace.cut_short()
            self._paused = None
        take_in(state, event)
        return self._send()

    def decide(self, now: Millis, budget: int | None = None) -> list[Decision]:
        """Run a round. With a `budget` of steps, each some 20 µs, it may pause, and then wants waking at once."""
        state = self._state
        state.now = max(now, state.now)
        state.pause_at = FOREVER if budget is None else state.effort + self._pace.allow(budget)
        steps = self._paused or run_round(state)
        if next(steps, True) is None:
            self._paused = steps
            self._pace.paused(state.effort - state.decided_at)
        else:
            self._paused = None
            self._pace.finished()
        return self._send()

    def let_time_pass(self, now: Millis) -> None:
        """So that questions are answered as of now, where nothing has happened for a while."""
        self._state.now = max(now, self._state.now)

    def next_wake(self) -> Millis | None:
        """When to call `decide` again if no event comes first. It may be now."""
        state = self._state
        if self._paused is not None:
            return state.now
        wake = state.wake if state.wake < state.lapse else state.lapse
        if state.shuffles and (state.hooks.shuffle_victims or not state.shuffle_is_idle):
            wake = min(wake, next_shuffle(state))
        return None if wake >= FOREVER else max(wake, state.now)

    def settled(self) -> bool:
        """Whether time alone can start or stop no task, although holds may go on lapsing and bookings repeating."""
        state = self._state
        if self._paused is not None or state.wake != FOREVER:
            return False
        if state.shuffles and not state.shuffle_is_idle and state.tree.root.used:
            return False
        # Holds that lapse in turn can keep a job out for ever, with timeouts that double each time.
        lapsing = any(hold.lapses_at and hold.job.lapses() < MOST_LAPSES for hold in state.holds)
        return not lapsing or all(wait.reason != "held" for job in state.jobs if (wait := self.explain(job)))

    def snapshot(self) -> list[Event]:
        """Immutable events that bring a new engine, made with the same configuration and time, to this state."""
        return snapshot(self._sized())

    # Questions. None of them changes anything.

    @property
    def config(self) -> Config:
        return self._state.config

    def admit(self, job: Job) -> Admitted | Rejected:
        state = self._sized()
        verdict = judge(state, new_job(state, job, 0, state.now))
        return verdict if isinstance(verdict, Rejected) else Admitted(job.id, verdict.path)

    def explain(self, job: str) -> Wait | None:
        """None if the job is unknown, or has no waiting task."""
        state = self._sized()
        found, wakes = state.jobs.get(job), (state.wake, state.lapse)
        wait = explain(state, found) if found and (status.is_waiting(found) or found.refusal) else None
        state.wake, state.lapse = wakes
        return wait

    def waiting_jobs(self) -> list[str]:
        """In order of submission."""
        return [job.id for job in self._state.jobs.values() if status.is_waiting(job)]

    def job(self, job: str) -> JobStatus | None:
        found = self._state.jobs.get(job)
        return status.job_status(found) if found else None

    def runs(self) -> list[RunStatus]:
        return [status.run_status(run) for node in self._state.index.nodes.values() for run in node.runs]

    def holds(self) -> list[HoldStatus]:
        state = self._state
        return [status.hold_status(state, hold) for hold in (*state.firm_holds, *state.holds)]

    def queues(self) -> list[QueueStatus]:
        """Parents before their children."""
        return status.queue_statuses(self._sized())

    def nodes(self) -> list[NodeStatus]:
        return status.node_statuses(self._state)

    def capacity(self) -> Resources:
        return self._sized().tree.totals

    def rights(self, queue: str, user: str, groups: Collection[str]) -> Rights:
        """A queue that does not exist has those of its nearest ancestor."""
        return self._state.tree.nearest(full_path(queue)).rights(user, groups)

    def history(self) -> History:
        return history(self._sized())

    def predict_run_time(self, job: Job, group: TaskGroup) -> Millis | None:
        """From the user's finished tasks, and never above the time limit; None with nothing to go on."""
        return self._state.run_times.predict(job.user, group.time_limit)

    def audit(self) -> list[str]:
        """Recount every total from the live tasks, and describe each one that differs."""
        return list(audit(self._state))

    def plan_booking(self, request: BookingRequest) -> Booking | BookingRejected:
        return self._sized().calendar.plan(request, patient=True)

    def booking_allowance(self, queue: str, user: str, groups: Collection[str] = ()) -> BookingAllowance | None:
        return self._sized().calendar.allowance(queue, user, groups)

    def bookings(self) -> list[Booking]:
        return self._state.calendar.bookings()

    def pieces(self, start: Millis, end: Millis) -> list[Piece]:
        return self._state.calendar.pieces(start, end)

    def drains(self) -> list[Drain]:
        return list(self._state.drains)

    def _sized(self) -> State:
        changes.take_in_cluster_size(self._state)
        return self._state

    def _send(self) -> list[Decision]:
        state = self._state
        decisions = state.decisions.copy()
        state.decisions.clear()
        state.first_unsent = state.serial + 1
        if state.withdrawn:
            decisions = [each for each in decisions if not (isinstance(each, Start) and _was_withdrawn(state, each))]
            state.withdrawn.clear()
        return decisions


def _was_withdrawn(state: State, start: Start) -> bool:
    """A task may have been started again since, so only its first starts are dropped."""
    state.withdrawn[start.job, start.task] -= 1
    return state.withdrawn[start.job, start.task] >= 0
