"""Long work pauses, so that a server can answer, and comes to the same end. Rounds are counted here, not timed."""

import pytest

from tests.engine.watching import watch

NODES, BUDGET = 40, 100


def job(name, queue, count, cpu=1, at=0, **keys):
    return {"name": name, "queue": queue, "at": at, "tasks": [{"count": count, "resources": {"cpu": cpu}}], **keys}


def cluster(config, jobs, nodes=NODES, **keys):
    nodes = [{"name": "n", "count": nodes, "resources": {"cpu": 8}}]
    return {"config": {"grace": 5, **config}, "nodes": nodes, "jobs": jobs, "until": 19, **keys}


def shuffling(strategy):
    return {"queues": {"a": {}}, "shuffle": {"every": 10, "strategies": [strategy]}}


TEAMS = {"a": {}, "b": {"guaranteed": {"cpu": 4 * NODES}, "preempt_after": 0}}
GANG = job("gang", "b", 2 * NODES, cpu=2, at=10, gang=True)
LOWERED = {"grace": 5, "queues": {"a": {"max": {"cpu": 4 * NODES}, "enforce_max_after": 1}}}
SCATTERED = job("small", "a", 2 * NODES, cpu=2)
SCATTERED["tasks"][0]["running_on"] = [f"n-{number % NODES}" for number in range(2 * NODES)]
LONG_WORK = {
    "a gang reclaims nodes": (cluster({"queues": TEAMS}, [job("full", "a", 8 * NODES), GANG]), 4 * NODES),
    "a gang reclaims room under a max": (
        cluster(
            {"queues": {"p": {"max": {"cpu": 8 * NODES}, "queues": TEAMS}}},
            [job("full", "p.a", 8 * NODES), GANG | {"queue": "p.b"}],
            nodes=2 * NODES,
        ),
        4 * NODES,
    ),
    "a lowered max is enforced": (
        cluster({"queues": {"a": {}}}, [job("full", "a", 8 * NODES)], changes=[{"at": 9, "config": LOWERED}]),
        4 * NODES,
    ),
    "priority-below": (
        cluster(shuffling({"type": "priority-below", "priority": 1}), [job("full", "a", 8 * NODES)]),
        8 * NODES,
    ),
    "low-utilization": (
        cluster(
            shuffling({"type": "low-utilization", "low": {"cpu": "30%"}, "high": {"cpu": "50%"}}),
            [job("full", "a", 8 * NODES)],
            nodes=2 * NODES,
        ),
        4 * NODES,
    ),
    "defragment": (cluster(shuffling({"type": "defragment"}), [SCATTERED, job("wide", "a", 10, cpu=6, at=1)]), 10),
}


@pytest.mark.parametrize(("scenario", "evictions"), LONG_WORK.values(), ids=list(LONG_WORK))
def test_long_work_pauses_and_evicts_the_same_tasks(scenario, evictions):
    whole, paused = watch(scenario), watch(scenario, recount=True, budget=BUDGET)
    assert len(whole.find("evicted", t=10)) == evictions
    assert paused.find("evicted") == whole.find("evicted")
    assert paused.rounds[10_000] >= whole.rounds[10_000] + 2
