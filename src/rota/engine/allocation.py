"""The `allocate` and `backfill` actions: one pass in which each waiting job has its turn."""

from collections.abc import Sequence

from rota.engine.evicting.preemption import evicts_above, ripe_at, try_evict
from rota.engine.pausing import Pausable
from rota.engine.placing.holding import awaits_a_stop, give_up, is_due, review_holds, try_hold
from rota.engine.placing.obstacles import lacks_only_room
from rota.engine.placing.starting import try_start
from rota.engine.queues.queue import Queue
from rota.engine.queues.sorting import needs_sorting, sort_line
from rota.engine.queues.turns import Turns
from rota.engine.skipping import Skipper
from rota.engine.state import State
from rota.engine.work.jobs import JobState
from rota.engine.work.units import Unit


class Pass:
    def __init__(self, state: State) -> None:
        self._state = state
        self._backfills = "backfill" in state.config.actions
        self._ranked = state.ranked_queues
        self._blocked: set[Queue] = set()  # Without backfill, the leaves whose first job lacks room.
        self._skipper = Skipper(state)
        self._passed_in: set[Queue] = set()
        self._passed_at: int | None = None  # The state's serial when a job was first passed over.
        self._alone = False  # The latest failure says nothing about other jobs of the same kind.

    def run(self) -> Pausable[None]:
        state = self._state
        if state.holds:
            yield from review_holds(state)
        state.look_again = any_evicted = False
        if not (leaves := self._leaves_with_work()):
            return
        for leaf in [leaf for leaf in leaves if needs_sorting(state, leaf)]:
            yield from sort_line(state, leaf)
        turns = Turns(state, leaves)
        while (job := turns.next()) is not None:
            state.effort += 1
            leaf, units = job.queue, job.units
            if job.hold and len(leaves) > 1 and self._skipper.is_dormant(leaf):
                self._note_passing(leaf)
                leaf.line.close()
                evicted = False
            elif len(units) > 1 or job.hold or job.firm or self._blocked:
                held, others_passed = job.hold, leaf in self._passed_in
                evicted = yield from self._take_turn(job)
                if held and not job.hold and others_passed:
                    self._go_back(leaf)
            else:
                evicted = not try_start(state, units[0]) and (yield from self._after_failure(job, units))
            turns.taken(leaf)
            if evicted:
                turns.reorder()
                any_evicted = True
            if state.holds_displaced:
                yield from review_holds(state)
            if state.effort >= state.pause_at:
                yield
        if any_evicted:  # A victim may free more than its claimant takes, and sooner than any time limit.
            yield from review_holds(state)
        if self._passed_at is None:
            state.look_again = bool(state.withdrawn) and state.look_again
        elif state.serial > self._passed_at and (state.contested or state.hooks.filters):
            # A start can put a queue above its guarantee, or satisfy an affinity, for a job that has had its turn.
            state.look_again = True

    def _leaves_with_work(self) -> list[Queue]:
        state, leaves = self._state, []
        for leaf in list(state.waiting_queues):
            if not leaf.line.strands:
                del state.waiting_queues[leaf]
            elif self._backfills and leaf.order != "responsive" and self._skipper.is_dormant(leaf):
                self._note_passing(leaf)
            else:
                leaves.append(leaf)
        return leaves

    def _note_passing(self, leaf: Queue) -> None:
        self._passed_in.add(leaf)
        if self._passed_at is None:
            self._passed_at = self._state.serial

    def _go_back(self, leaf: Queue) -> None:
        """A hold has come free, and it is due to the first job in line, which may have had its turn."""
        leaf.line.rewind()
        self._blocked.discard(leaf)
        self._passed_in.discard(leaf)
        self._skipper.forget(leaf)

    def _take_turn(self, job: JobState) -> Pausable[bool]:
        """Returns whether the job evicted, which changes the shares of other queues."""
        units: Sequence[Unit] = job.units
        if job.queue in self._blocked:
            units = [job.hold.unit] if job.hold else []
        elif not job.plain:
            units = [unit for unit in units if not unit.daemon]
        if len(units) <= 1 or units[0].minimum:
            # The forms of a minimum are alternatives, and any start beats an eviction.
            return not any(map(self._start, units)) and (yield from self._after_failure(job, units))
        for unit in units:
            if self._start(unit):
                return False
            if lacks_only_room(self._state, unit) and (yield from self._evict(unit)):
                return True
        self._pass_over(job, next((unit for unit in units if lacks_only_room(self._state, unit)), None))
        return False

    def _after_failure(self, job: JobState, units: Sequence[Unit]) -> Pausable[bool]:
        short_of_room = [unit for unit in units if lacks_only_room(self._state, unit)]
        for unit in short_of_room:
            if (yield from self._evict(unit)):
                return True
        self._pass_over(job, short_of_room[0] if short_of_room else None)
        return False

    def _start(self, unit: Unit) -> bool:
        state, job = self._state, unit.job
        if job.firm and job.awaits_minimum():
            return False
        if (hold := job.hold) and hold.unit is unit and not (is_due(state, hold) or self._ranked or state.particular):
            return False  # Its hold is for the earliest time at which it fits.
        return try_start(state, unit)

    def _evict(self, unit: Unit) -> Pausable[bool]:
        state, job = self._state, unit.job
        if not (job.spec.may_preempt and (state.ranked_jobs or state.contested)):
            return False
        if not (job.firm or unit.priority > evicts_above(state, job.queue)):
            return False
        if (ripe := ripe_at(unit)) <= state.now:
            return (yield from try_evict(state, unit))
        state.wake_at(ripe)
        # Only in a line by age have those behind it waited no longer than it has.
        by_age = job.queue.order == "fifo" and not state.hooks.job_rank and job.spec.sla is None
        self._alone |= not by_age or ripe > job.submitted_at + job.queue.preempt_after
        return False

    def _pass_over(self, job: JobState, short_of_room: Unit | None) -> None:
        state, leaf = self._state, job.queue
        self._note_passing(leaf)
        if (hold := job.hold) and is_due(state, hold) and not awaits_a_stop(job, hold.layout, state.now):
            give_up(state, hold)  # Its room is there, so something else stops it (H1).
        elif short_of_room and not hold and try_hold(state, short_of_room):
            pass
        elif job.kind and not (self._alone or state.hooks.refusals):
            leaf.line.refused.add(job.kind)
        self._alone, state.hooks.refusals = False, 0
        self._skipper.catch_up()
        if short_of_room and not self._backfills:
            self._blocked.add(leaf)
        if leaf in self._blocked:
            leaf.line.refused.update([kind for kind in leaf.line.kinds.values() if kind.needs])
            if all(hold.job.key <= job.key for hold in leaf.holds) and not job.user_account:
                leaf.line.close()
                return
        elif self._backfills and len(leaf.holds) >= state.config.holds:
            if self._skipper.is_dormant(leaf):
                leaf.line.close()
                return
            self._skipper.refuse_the_hopeless(leaf)
        leaf.line.pass_over(job)
