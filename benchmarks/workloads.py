"""The scenarios that the engine is measured on. The measured work arrives at t=1."""

import csv
import gzip
import random
from collections.abc import Callable
from typing import Any

from benchmarks.rows import DATA, UnavailableError

Scenario = dict[str, Any]
Resources = dict[str, Any]


def uniform(scale: float) -> Scenario:
    return {
        "config": _flat_queues(10),
        "nodes": [_nodes("n", 5000 * scale, _resources(32, 128))],
        "jobs": [_job(f"j{i}", f"q{i % 10}", 100, _resources(1, 4)) for i in range(int(500 * scale))],
        "until": 1,
    }


def mixed(scale: float) -> Scenario:
    below = _generator(1)
    leaves = {f"q{i}": {"guaranteed": "10%"} for i in range(10)}
    return {
        "config": {"queues": {f"p{i}": {"guaranteed": "10%", "queues": leaves} for i in range(10)}},
        "nodes": [_nodes("c", 4000 * scale, _resources(64, 256)), _nodes("g", 1000 * scale, _resources(96, 768, 8))],
        "jobs": [
            _job(f"j{i}", f"p{i % 100 // 10}.q{i % 10}", 1 + below(4), _shape(below(200)))
            for i in range(int(20000 * scale))
        ],
        "until": 1,
    }


def backlog(scale: float) -> Scenario:
    """A full cluster and a long queue; one running task ends each second, 2,000 times."""
    below, nodes = _generator(1), int(1000 * scale)
    waiting = [_job(f"j{i}", f"q{i % 10}", 10, _shape(below(50), gpus=False)) for i in range(2 * nodes)]
    return {
        "config": _flat_queues(10),
        "nodes": [_nodes("n", nodes, _resources(32, 128))],
        "jobs": _fillers(nodes, 4, _resources(8, 32), queues=10, ending=2000) + waiting,
        "until": 2001,
    }


def preempt(scale: float) -> Scenario:
    borrowers = [_job(f"a{i}", "a", 100, _resources(1, 4), at=0) for i in range(int(80 * scale))]
    owners = [_job(f"b{i}", "b", 100, _resources(1, 4)) for i in range(int(20 * scale))]
    return {
        "config": {"queues": {"a": {}, "b": {"guaranteed": "50%", "preempt_after": 1}}},
        "nodes": [_nodes("n", 1000 * scale, _resources(8, 32))],
        "jobs": borrowers + owners,
        "until": 2,
    }


def fragmented(scale: float) -> Scenario:
    """Every node has a little free and none has enough, 100 queues each keep a hold, and 200 tasks end."""
    below, nodes = _generator(1), int(1000 * scale)
    return {
        "config": _flat_queues(100),
        "nodes": [_nodes("n", nodes, _resources(32, 128))],
        "jobs": _fillers(nodes, 4, _resources(7, 28), queues=100, ending=200, time_limit="1d")
        + [
            _job(f"j{i}", f"q{i % 100}", 2, _resources(5 + below(16), 32), time_limit=600 * (1 + below(12)))
            for i in range(2 * nodes)
        ],
        "until": 201,
    }


def shapes(scale: float) -> Scenario:
    """20,000 tasks that all differ, of which about two thirds fit."""
    below = _generator(1)
    requests = [{"cpu": f"{500 + below(4000)}m", "memory": f"{1024 + i % 20000}Mi"} for i in range(int(20000 * scale))]
    return {
        "config": _flat_queues(10),
        "nodes": [_nodes("n", 1000 * scale, _resources(32, 128))],
        "jobs": [_job(f"j{i}", f"q{i % 10}", 1, request) for i, request in enumerate(requests)],
        "until": 1,
    }


def gangs(scale: float) -> Scenario:
    """200 gangs of 512 tasks wait for a full cluster, on which 200 tasks end."""
    nodes = int(1000 * scale)
    waiting = [_job(f"g{i}", f"q{i % 10}", 512, _resources(8, 32)) | {"gang": True} for i in range(int(200 * scale))]
    return {
        "config": _flat_queues(10),
        "nodes": [_nodes("n", nodes, _resources(32, 128))],
        "jobs": _fillers(nodes, 4, _resources(8, 32), queues=10, ending=200) + waiting,
        "until": 201,
    }


def sweep(scale: float) -> Scenario:
    """One job of 100,000 tasks, which run in ten waves."""
    return {
        "nodes": [_nodes("n", 1250 * scale, _resources(8, 32))],
        "jobs": [_job("sweep", "default", int(100000 * scale), _resources(1, 4), runtime=60)],
    }


def hopeless(scale: float) -> Scenario:
    """A backlog with a guarantee and a priority, which can never preempt: a shielded task spoils every node."""
    below, nodes = _generator(1), int(1000 * scale)
    pinned = [
        _job(f"p{i}", "q0", 1, _resources(8, 32), at=0, preemptible=False, running_on=[f"n-{i}"]) for i in range(nodes)
    ]
    waiting = [_job(f"j{i}", "owner", 10, _resources(25 + below(8), 32)) | {"priority": 1} for i in range(2 * nodes)]
    return {
        "config": {"queues": {"q0": {}, "owner": {"guaranteed": "50%", "preempt_after": 0}}},
        "nodes": [_nodes("n", nodes, _resources(32, 128))],
        "jobs": pinned + _fillers(nodes, 3, _resources(8, 32), queues=1, ending=200) + waiting,
        "until": 201,
    }


def small_gangs(scale: float) -> Scenario:
    """`backlog` with time limits, in which each waiting job is a gang, and few gangs are alike. 200 tasks end."""
    below, scenario = _generator(5), backlog(scale)
    for job in scenario["jobs"]:
        job["tasks"][0]["time_limit"] = 3600 + 600 * below(24)
        job["gang"] = job["at"] > 0
    return scenario | {"until": 201}


def priorities(scale: float) -> Scenario:
    """`backlog` with three priorities, so that thousands of waiting tasks preempt at once."""
    scenario = backlog(scale)
    for number, job in enumerate(scenario["jobs"]):
        job["priority"] = number % 3
    return scenario | {"until": 60}


def gang_claims(scale: float) -> Scenario:
    """Three gangs of 512 tasks reclaim room under their parent's `max` from 8,000 small tasks."""
    teams = {"a": {}, "b": {"guaranteed": {"cpu": int(4000 * scale)}, "preempt_after": 0}}
    claimants = [_job(f"g{i}", "p.b", 512, _resources(2, 8)) | {"gang": True} for i in range(int(3 * scale))]
    return _borrowed("p.a", scale, claimants, {"queues": {"p": {"max": {"cpu": int(8000 * scale)}, "queues": teams}}})


def lowered_max(scale: float) -> Scenario:
    """The `max` of a queue with 8,000 tasks is halved, and enforced."""
    lowered = {"queues": {"a": {"max": {"cpu": int(4000 * scale)}, "enforce_max_after": 1}}}
    return _borrowed("a", scale, [], {"queues": {"a": {}}}) | {"changes": [{"at": 1, "config": lowered}]}


def rebalance(scale: float) -> Scenario:
    """One shuffle moves half of 8,000 tasks from full nodes to idle ones."""
    strategy = {"type": "low-utilization", "low": {"cpu": "30%"}, "high": {"cpu": "50%"}}
    config = {"queues": {"a": {}}, "grace": 30, "shuffle": {"every": 2, "strategies": [strategy]}}
    return _borrowed("a", scale, [], config)


def packing(seed: int) -> Scenario:
    """Alibaba's GPU pods, shuffled and resampled to 130% of the GPUs; none ever leaves."""
    folder = DATA / "traces" / "alibaba-gpu-2023"
    if not folder.is_dir():
        raise UnavailableError(f"Alibaba's GPU trace of 2023 is not in {folder}")
    with (folder / "openb_node_list_gpu_node.csv").open() as file:
        nodes = list(csv.DictReader(file))
    with gzip.open(folder / "openb_pod_list_default.csv.gz", "rt") as file:
        listed = list(csv.DictReader(file))

    def gpu_milli(pod: dict[str, str]) -> int:
        return int(pod["num_gpu"]) * int(pod["gpu_milli"])

    def size(row: dict[str, str], milli_gpus: int) -> Resources:
        return {"cpu": f"{row['cpu_milli']}m", "memory": f"{row['memory_mib']}Mi", "gpu": f"{milli_gpus}m"}

    rng = random.Random(seed)
    pods = rng.sample(listed, len(listed))
    room = 1300 * sum(int(node["gpu"]) for node in nodes) - sum(map(gpu_milli, pods))
    while (room := room - gpu_milli(pod := rng.choice(listed))) >= 0:
        pods.append(pod)
    return {
        "config": {"actions": ["allocate", "backfill"], "holds": 0, "node_order": "least-stranded"},
        "nodes": [{"name": node["sn"], "resources": size(node, 1000 * int(node["gpu"]))} for node in nodes],
        "jobs": [_job(f"p{i}", "default", 1, size(pod, gpu_milli(pod)), at=i) for i, pod in enumerate(pods, 1)],
        "until": len(pods),
    }


def _generator(state: int) -> Callable[[int], int]:
    """Simple enough to repeat in any language, so that a peer can be given the same input."""

    def below(bound: int) -> int:
        nonlocal state
        state = (state * 6364136223846793005 + 1442695040888963407) % 2**64
        return (state >> 33) % bound

    return below


def _resources(cpu: int, gib: int, gpu: int = 0) -> Resources:
    return {"cpu": cpu, "memory": f"{gib}Gi"} | ({"gpu": gpu} if gpu else {})


def _shape(number: int, gpus: bool = True) -> Resources:
    key = number * 37 % 256
    return _resources(1 + key % 8, 1 + key // 8, int(gpus and number % 10 == 0))


def _nodes(name: str, count: float, resources: Resources) -> Scenario:
    return {"name": name, "count": int(count), "resources": resources}


def _job(name: str, queue: str, count: int, request: Resources, at: int = 1, **group: Any) -> Scenario:
    return {"name": name, "queue": queue, "at": at, "tasks": [{"count": count, "resources": request, **group}]}


def _fillers(nodes: int, each: int, request: Resources, *, queues: int, ending: int, **group: Any) -> list[Scenario]:
    """Tasks found running on every node. The first few end, one each second from t=2."""
    jobs = [
        _job(f"f{i}", f"q{i % queues}", 1, request, at=0, running_on=[f"n-{i % nodes}"], **group)
        for i in range(each * nodes)
    ]
    for second, job in enumerate(jobs[:ending], 2):
        job["tasks"][0]["runtime"] = second
    return jobs


def _borrowed(queue: str, scale: float, others: list[Scenario], config: Scenario) -> Scenario:
    """Small tasks fill half of the nodes at t=0."""
    small = [_job(f"a{i}", queue, 100, _resources(1, 4), at=0) for i in range(int(80 * scale))]
    nodes = [_nodes("n", 2000 * scale, _resources(8, 32))]
    return {"config": config, "nodes": nodes, "jobs": small + others, "until": 2}


def _flat_queues(count: int) -> Scenario:
    return {"queues": {f"q{i}": {} for i in range(count)}}
