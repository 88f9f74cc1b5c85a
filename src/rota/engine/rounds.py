"""A round: everything that the engine decides at one instant."""

from rota.engine.allocation import Pass
from rota.engine.booked.drains import drain_nodes
from rota.engine.booked.serving import end_slots, serve_bookings
from rota.engine.changes import calendar_changed, take_in_cluster_size
from rota.engine.controls import Actor, Cluster
from rota.engine.evicting.daemons import serve_daemons
from rota.engine.evicting.handover import redeem_firm_holds
from rota.engine.evicting.quota import enforce_maxima
from rota.engine.evicting.shuffle import next_shuffle, rouse_shuffle, shuffle
from rota.engine.pausing import Pausable
from rota.engine.queues.entitlements import revise_entitlements
from rota.engine.state import State
from rota.engine.work.lining import requeue
from rota.model.units import FOREVER


def run_round(state: State) -> Pausable[None]:
    _open(state)
    if state.particular or state.slots.inside:
        _keep_calendar(state)
    if state.tree.enforcing:
        yield from enforce_maxima(state)
    if state.waiting_queues or state.firm_holds or state.daemons or state.booked:
        yield from _settle(state)
    if state.hooks.act or state.shuffles:
        yield from _act(state)
    for listener in state.hooks.round_closed:
        listener(Cluster(state))


def _act(state: State) -> Pausable[None]:
    before = state.moment
    for act in state.hooks.act:
        act(Actor(state))
    if state.shuffles and state.now >= next_shuffle(state):
        yield from shuffle(state)
    if state.moment != before:
        yield from _settle(state)


def _open(state: State) -> None:
    hooks = state.hooks
    if state.sized_at != state.index.version:
        take_in_cluster_size(state)
    if state.shuffle_is_idle:
        rouse_shuffle(state)
    state.wake = state.lapse = FOREVER
    state.fair_shares_known = False
    state.holds_made.clear()
    state.particular = bool(hooks.filters or hooks.scorers or hooks.job_rank) or state.slots.any()
    if hooks.victim_rank:
        for queue in state.tree.queues.values():
            queue.ranking = None
    for listener in hooks.round_opened:
        listener(Cluster(state))
    for job in list(state.backing_off) if state.backing_off else ():
        requeue(state, job)
        state.wake_at(job.remembers().retry_at)


def _keep_calendar(state: State) -> None:
    state.slots.refresh()
    if changes := state.calendar.enforce():
        state.decisions += changes
        calendar_changed(state)
    state.wake_for_slot(state.calendar.next_wake() or 0)
    end_slots(state)
    drain_nodes(state)


def _settle(state: State) -> Pausable[None]:
    """Those with the strongest right to room go first, and all go again for as long as that could change anything."""
    shared_at = state.serial
    while True:
        if state.firm_holds:
            yield from redeem_firm_holds(state)
        if state.daemons:
            serve_daemons(state)
        if state.booked:
            serve_bookings(state)
            end_slots(state)
        state.look_again = False
        if state.waiting_queues and "allocate" in state.config.actions:
            yield from Pass(state).run()
        if state.look_again:
            continue
        if state.serial == shared_at or not revise_entitlements(state):
            return
        shared_at = state.serial
