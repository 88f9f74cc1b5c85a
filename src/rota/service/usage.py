"""Who used what."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from rota.model.units import CPU, GPU, HOUR, MEMORY, ONE, Millis
from rota.model.wire.cluster import Grouping, UsageRow
from rota.service.records import PastRun


def tally(runs: Iterable[PastRun], since: Millis, until: Millis, by: Grouping) -> list[UsageRow]:
    """What the runs requested within the span, evicted and failed ones too. The heaviest user of GPUs comes first."""
    totals = defaultdict[str, Counter[str]](Counter)
    jobs = defaultdict[str, set[str]](set)
    for run in runs:
        span = min(run.ended_at, until) - max(run.started_at, since)
        if span >= 0:
            name = run.user if by == "user" else run.queue if by == "queue" else run.job
            jobs[name].add(run.job)
            total = totals[name]
            for resource, amount in run.resources.items():
                total[resource] += amount * span
    rows = [
        UsageRow(
            name=name,
            jobs=len(jobs[name]),
            cpu_hours=total[CPU] / ONE / HOUR,
            gpu_hours=total[GPU] / ONE / HOUR,
            memory_gib_hours=total[MEMORY] / ONE / HOUR / 2**30,
        )
        for name, total in totals.items()
    ]
    return sorted(rows, key=lambda row: (-row.gpu_hours, -row.cpu_hours, row.name))
