"""The most that any set of victims could give a unit, which spares a search that is bound to fail."""

from functools import partial

from rota.engine.evicting.ground import Ground
from rota.engine.evicting.hopes import Census
from rota.engine.placing.precedence import firm_only
from rota.engine.room.nodes import NodeState
from rota.engine.room.shapes import Shape
from rota.engine.room.timeline import Binds
from rota.engine.work.stopping import stands_together


def has_hope(ground: Ground) -> bool:
    """By the censuses that earlier searches left."""
    rule = ground.rule
    if rule.key is None or ground.nodes is not None:
        return True
    # A claim that holds in only some resources fails on most nodes, which a census shows sooner than a search.
    begin = len(rule.leaves_for(ground.unit.request.mask)) < len(rule.leaves())
    for group, count in ground.unit.parts:
        census = _census(ground, group.shape, begin=begin)
        if census and not _could_seat(ground, census, group.shape, count):
            return False
    return True


def leave_a_census(ground: Ground) -> None:
    """Counting every node is dear, so it mostly begins only once a search has failed."""
    if ground.rule.key is not None and ground.nodes is None:
        for group, count in ground.unit.parts:
            if (census := _census(ground, group.shape, begin=True)) and sum(census.seats.values()) < count:
                return


def _census(ground: Ground, shape: Shape, *, begin: bool) -> Census | None:
    state, rule = ground.state, ground.rule
    key = rule.key, shape.request, shape.eligibility, _is_exact(ground), state.index.version
    census = state.hopes.known(key, state.now) or (state.hopes.begin(key) if begin else None)
    if census is not None:
        state.hopes.move_horizon(state.index, ground.fit.start)
        briefest = Shape(shape.request, 0, shape.eligibility)  # So that one census serves every time limit.
        census.update(state.index, state.index.pool(shape).nodes.keys, partial(_seats, ground, briefest, firm_only))
        census.expires = min(census.expires, rule.shields_end)
        state.wake_at(census.expires)
    return census


def _could_seat(ground: Ground, census: Census, shape: Shape, count: int) -> bool:
    """Ordinary holds move all the time, so a census leaves them out, and a node with one is counted again."""
    binds = ground.fit.binds
    for node, seats in census.seats.items():
        count -= _seats(ground, shape, binds, node) if node.claims else seats
        if count <= 0:
            return True
    # A hold can also add to what a task lacks, and so put a resource at stake in which a donor is above (P3).
    held = (node for hold in ground.state.holds for node in hold.layout if node not in census.seats)
    return ground.state.contested and _is_exact(ground) and any(_seats(ground, shape, binds, node) for node in held)


def _is_exact(ground: Ground) -> bool:
    """Whether a node alone says what the unit lacks there."""
    return ground.unit.size == 1 and not ground.full


def _seats(ground: Ground, shape: Shape, binds: Binds, node: NodeState) -> int:
    """No set of victims gives more seats than this, until something on the node or a binding hold changes."""
    state, rule, request, start = ground.state, ground.rule, shape.request, ground.fit.start
    if node not in state.index.pool(shape).nodes:
        return 0
    room = node.room_at(start)
    leaves = rule.leaves_for(request.lacking_in(room))
    runs = [run for run in node.runs if run.ends_by > start and run.job.queue in leaves] if leaves else []
    state.effort += 1
    if not request.fit_in(room + sum([run.shape.request.vector for run in runs])):
        return 0
    lacks = node.lacks(shape, 1, start, binds) if _is_exact(ground) else 0
    victims = [
        run
        for run in runs
        if rule.may_take(run, lacks) or (stands_together(state, run.job) and rule.shield(run) is None)
    ]
    return node.seats(shape, start, binds, victims)
