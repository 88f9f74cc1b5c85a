"""Changes to what the jobs stand on: the configuration, the cluster's size and the calendar."""

from rota.engine.history import all_accounts, bring_history_up
from rota.engine.placing.holding import give_up
from rota.engine.queues.order import Fair
from rota.engine.room.least_stranded import LeastStranded
from rota.engine.room.node_order import ByFullness, NodeOrder
from rota.engine.state import State
from rota.engine.work.arrivals import judge_again
from rota.engine.work.claims import dissolve_all
from rota.engine.work.lining import requeue
from rota.engine.work.moving import moving
from rota.model.config import Config


def configure(state: State, config: Config) -> None:
    take_in_cluster_size(state)
    bring_history_up(state)
    former = state.config
    with moving(state, list(state.jobs.values())):
        state.config = config
        state.tree.configure(config.root, short_names=config.short_queue_names)
        state.job_orders = {"fair": Fair(state), "responsive": state.responsive}
        for listener in state.hooks.configure(config.plugins):
            for run in (run for node in state.index.nodes.values() for run in node.runs):
                listener(run)
        for account in all_accounts(state):
            account.past_at = state.now
    if (config.node_order, config.node_weights) != (former.node_order, former.node_weights):
        state.index.set_order(_node_order(config))
        for group in (group for job in state.jobs.values() for group in job.groups):
            state.index.order.observe(group.shape, group.spec.count)
    for queue in state.tree.queues.values():
        for hold in queue.holds[config.holds if "allocate" in config.actions else 0 :]:
            give_up(state, hold)
    _let_go_above_max_jobs(state)
    state.shuffles = "shuffle" in config.actions and bool(config.shuffle.strategies or state.hooks.shuffle_victims)
    state.shuffled_at = max(state.shuffled_at, state.now - 1)
    state.low_nodes = {}
    state.hopes.forget()
    judge_again(state)


def take_in_cluster_size(state: State) -> None:
    """Put off until it matters, since nodes arrive by the thousand."""
    if state.sized_at == state.index.version:
        return
    state.sized_at = state.index.version
    if (totals := dict(+state.index.totals)) != state.tree.totals:
        bring_history_up(state)
        state.tree.resize(totals)
        for queue in state.tree.queues.values():
            queue.ranking = None
        judge_again(state)
    replan_holds(state)


def calendar_changed(state: State) -> None:
    state.slots.refresh()
    replan_holds(state)
    for hold in [hold for hold in state.firm_holds if hold.booked]:
        begins = max(hold.not_before, state.now)
        booked = {piece.node for piece in state.calendar.pieces_of(hold.job.spec.booking or "", begins, begins + 1)}
        if any(node.name not in booked for node in hold.layout):
            dissolve_all(state, [hold])
            requeue(state, hold.job)
    if state.names_bookings:
        for job in [job for job in state.jobs.values() if job.spec.booking is not None]:
            requeue(state, job)
        judge_again(state)


def replan_holds(state: State) -> None:
    for hold in state.holds:
        hold.stale = True


def _let_go_above_max_jobs(state: State) -> None:
    """A job whose room is still being cleared has yet to start, so a lowered `max_jobs` binds it (L1)."""
    for hold in reversed(list(state.firm_holds)):
        job, exempt = hold.job, hold.booked or hold.unit.daemon
        if not (exempt or any(job.active_runs())) and any(ceiling.has_too_many_jobs() for ceiling in job.ceilings):
            dissolve_all(state, [hold])
            requeue(state, job)


def _node_order(config: Config) -> NodeOrder:
    if config.node_order == "least-stranded":
        return LeastStranded()
    return ByFullness(pack=config.node_order == "pack", weights=config.node_weights)
