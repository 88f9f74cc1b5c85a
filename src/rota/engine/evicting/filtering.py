"""Asks node filters which victims a task needs beyond those that free its resources: a host port's holder, say."""

from collections.abc import Sequence

from rota.engine.evicting.ground import Ground, leaving
from rota.engine.evicting.subsets import Candidate, spare
from rota.engine.pausing import at_once
from rota.engine.room.nodes import NodeState
from rota.engine.work.holds import Parts
from rota.engine.work.jobs import Group, Run


def satisfy_filters(
    ground: Ground, group: Group, node: NodeState, pencilled: Parts, others: Sequence[Candidate], since: int
) -> bool:
    """The takings already free enough resources on the node. Adds as many of `others` as the filters need."""
    takings = ground.takings

    def going() -> list[Run]:
        return [*leaving(node, ground.fit.start), *takings.on_node.get(node, ())]

    gone, more = going(), [each for each in others if each[0] not in takings.runs]
    needed = _victims_needed(ground, group, node, [*gone, *(run for run, _ in more)], len(gone))
    if needed is None or not all(
        run in takings.runs or takings.push(run, lacks) for run, lacks in more[: needed - len(gone)]
    ):
        return False

    def enough(_: object) -> bool:
        if not ground.seats(node, group, pencilled):
            return False
        return _victims_needed(ground, group, node, victims := going(), len(victims)) is not None

    if needed > len(gone):
        # An answer is always a prefix, so it may include victims that only happened to stand before the right one.
        at_once(spare(takings, since, enough))
    return True


def _victims_needed(ground: Ground, group: Group, node: NodeState, victims: Sequence[Run], least: int) -> int | None:
    """How many of the victims, from the first, every filter needs gone."""
    hooks, needed = ground.state.hooks, least
    for each in hooks.filters_for(group):
        if each.fit_index is None or not least:
            if hooks.refusal([each.refuse_start], group, node) is None:
                continue
            if each.fit_index is None or not victims:
                return None
        start = max(least - 1, 0)
        index = each.fit_index(group, node, tuple(victims), start)
        if index is None or index >= len(victims):
            hooks.refusals += 1
            return None
        needed = max(needed, index + 1)
    return needed
