"""The engine through the simulator, against YuniKorn's core, and on the cases that flatter no one.

Each run is a process of its own, so that its peak memory is its own. Reading the file is not timed; writing events is.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from unittest.mock import patch

from msgspec.structs import replace

from benchmarks import workloads
from benchmarks.measuring import peak_mebibytes
from benchmarks.rows import DATA, Row, UnavailableError
from rota.engine.engine import Engine
from rota.formats.workloads import load_workload
from rota.model.decisions import Decision
from rota.service.scheduler import STEPS
from rota.simulator.events import json_lines
from rota.simulator.run import simulate
from rota.simulator.what_if import with_config

KTH = DATA / "traces" / "swf" / "KTH-SP2-1996-conv2006.swf.gz"
RELEASES = 2000
PASSES = 3  # The fastest run counts, since noise only ever adds time.

YUNIKORN = {"uniform": (5089, 305, 10), "mixed": (1169, 557, 10), "preempt": (5.2, None, 100)}
"""Its starts a second and its MiB, measured on the same kind of machine, and the ratio to reach."""
YUNIKORN_RELEASE_MS = 10.5

COMPARED = ("uniform", "mixed", "backlog", "preempt")
HARD_CASES = {
    "fragmented": "a fragmented full cluster, with holds in 100 queues",
    "shapes": "20,000 tasks that all differ in shape",
    "gangs": "200 waiting gangs of 512 tasks",
    "sweep": "one job of 100,000 tasks",
    "hopeless": "a backlog that can never preempt",
    "small_gangs": "2,000 waiting gangs of 10 tasks, few of them alike",
}
MASS_EVICTIONS = ("gang_claims", "lowered_max", "rebalance", "priorities")

DONE: dict[str, Callable[[int, int, int, int], bool]] = {
    "uniform": lambda scale, starts, ends, evictions: starts == 50_000 * scale,
    "mixed": lambda scale, starts, ends, evictions: starts > 49_000 * scale,
    "backlog": lambda scale, starts, ends, evictions: starts > ends == RELEASES,
    "preempt": lambda scale, starts, ends, evictions: starts == evictions == 2000 * scale,
    "fragmented": lambda scale, starts, ends, evictions: starts == ends == 200,
    "shapes": lambda scale, starts, ends, evictions: starts > 10_000 * scale,
    "gangs": lambda scale, starts, ends, evictions: (starts, ends) == (0, 200),
    "sweep": lambda scale, starts, ends, evictions: starts == ends == 100_000 * scale,
    "hopeless": lambda scale, starts, ends, evictions: (starts, ends, evictions) == (0, 200, 0),
    "small_gangs": lambda scale, starts, ends, evictions: starts > 1000 and ends == 200,
    "priorities": lambda scale, starts, ends, evictions: starts > evictions > 2500,
    "gang_claims": lambda scale, starts, ends, evictions: evictions == 3072,
    "lowered_max": lambda scale, starts, ends, evictions: evictions == 4000,
    "rebalance": lambda scale, starts, ends, evictions: evictions == 4000,
}
"""Whether a workload's work was really done."""


@dataclass(frozen=True)
class Result:
    seconds: float
    mebibytes: float
    longest_step: float
    counts: dict[str, int]  # Of jobs, of starts after t=0, of tasks that ran to their end, and of evictions.


def measure(quick: bool) -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        bench = _Bench(Path(folder))
        # A shared machine has slow spells of minutes, so the runs of one workload are kept far apart.
        for _ in range(0 if quick else PASSES - 1):
            _rows(bench, quick)
            bench.begin_pass()
        return _rows(bench, quick)


class _Bench:
    """Runs each thing once in a pass, and answers with the best of all passes."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._results: dict[tuple[str, ...], list[Result]] = {}
        self._pass = 1

    def begin_pass(self) -> None:
        self._pass += 1

    def workload(self, name: str, scale: int = 1) -> Result:
        return _checked(name, scale, self.fastest(self._file(name, scale)))

    def beginning(self, name: str, until: int) -> Result:
        return self.fastest(self._file(name, 1), f"until={until}")

    def sliced(self, name: str) -> Result:
        return _checked(name, 1, min(self._runs(self._file(name, 1), "sliced="), key=lambda run: run.longest_step))

    def fastest(self, file: Path, *options: str) -> Result:
        return min(self._runs(file, *options), key=lambda run: run.seconds)

    def _file(self, name: str, scale: int) -> Path:
        file = self._folder / f"{name}-{scale}.json"
        if not file.exists():
            file.write_text(json.dumps(getattr(workloads, name)(scale)))
        return file

    def _runs(self, file: Path, *options: str) -> list[Result]:
        runs = self._results.setdefault((str(file), *options), [])
        if len(runs) < self._pass:
            output = subprocess.check_output([sys.executable, "-m", "benchmarks.engine", file, *options])
            runs.append(Result(**json.loads(output)))
        return runs


def _checked(name: str, scale: int, result: Result) -> Result:
    counts = result.counts
    assert DONE[name](scale, counts["starts"], counts["ends"], counts["evictions"]), (name, scale, result)
    return result


def _rows(bench: _Bench, quick: bool) -> list[Row]:
    rows = [_against_yunikorn(bench, name) for name in ("uniform", "mixed")]
    rows += [_backlog(bench), _against_yunikorn(bench, "preempt")]
    if not quick:
        rows += [_scaled(bench, name, f"`{name}`", 10) for name in COMPARED]
        rows += [_scaled(bench, name, about.capitalize(), 4) for name, about in HARD_CASES.items()]
    rows.append(_longest_step(bench, "any of these workloads", [*COMPARED, *HARD_CASES]))
    return [*rows, _longest_step(bench, "evicting thousands of tasks at once", MASS_EVICTIONS), _kth(bench)]


def _against_yunikorn(bench: _Bench, name: str) -> Row:
    theirs, their_memory, wanted = YUNIKORN[name]
    result = bench.workload(name)
    starts, seconds = result.counts["starts"], result.seconds
    if name == "preempt":
        seconds -= bench.beginning(name, until=0).seconds  # Starting the borrowers is not the measured work.
    ratio = starts / seconds / theirs
    return Row(
        work=f"`{name}`: {starts:,} starts",
        measured=f"{starts / seconds:,.0f} starts/s, **{ratio:.1f} times**; {result.mebibytes:.0f} MiB",
        reference=f"YuniKorn's core, stated: {theirs:,} starts/s" + (f", {their_memory} MiB" if their_memory else ""),
        target=f"{wanted} times" + (", in less memory" if their_memory else ""),
        met=ratio >= wanted and result.mebibytes < (their_memory or float("inf")),
    )


def _backlog(bench: _Bench) -> Row:
    result = bench.workload("backlog")
    each = 1000 * (result.seconds - bench.beginning("backlog", until=1).seconds) / RELEASES
    return Row(
        work=f"`backlog`: {RELEASES:,} releases, with 20,000 tasks waiting",
        measured=f"{each:.2f} ms a release, **{YUNIKORN_RELEASE_MS / each:.1f} times**",
        reference=f"YuniKorn's core, stated: {YUNIKORN_RELEASE_MS} ms",
        target="1 ms",
        met=each <= 1,
    )


def _scaled(bench: _Bench, name: str, about: str, scale: int) -> Row:
    small, large = bench.workload(name), bench.workload(name, scale)
    longer, larger = large.seconds / small.seconds, large.mebibytes / small.mebibytes
    return Row(
        work=f"{about}, at {scale} times the size",
        measured=f"{large.seconds:.1f} s, **{longer:.1f} times** the time; {larger:.1f} times the memory",
        reference=f"itself at scale 1, same run: {small.seconds:.2f} s",
        target=f"at most {1.5 * scale:g} times the time, {scale} times the memory",
        met=longer <= 1.5 * scale and larger <= scale,
    )


def _longest_step(bench: _Bench, about: str, names: Iterable[str]) -> Row:
    longest, name = max((bench.sliced(name).longest_step, name) for name in names)
    return Row(
        work=f"The longest that a round runs without a pause, in {about}",
        measured=f"{1000 * longest:.0f} ms (`{name}`)",
        reference="",
        target="200 ms",
        met=longest <= 0.2,
    )


def _kth(bench: _Bench) -> Row:
    if not KTH.exists():
        raise UnavailableError(f"the KTH log is not at {KTH}")
    result = bench.fastest(KTH)
    assert result.counts["starts"] >= result.counts["jobs"] - 1 == 28480, result
    rate = result.counts["jobs"] / result.seconds
    return Row("Replay the KTH log under EASY", f"{rate:,.0f} jobs/s", "", "5,000 jobs/s", rate >= 5000)


def _run(file: str, options: dict[str, str]) -> Result:
    scenario = load_workload(file)
    scenario = with_config(scenario, scenario.config)
    if "until" in options:
        scenario = replace(scenario, until=1000 * int(options["until"]))
    longest = 0.0

    class Sliced(Engine):
        """Pauses as often as a server does."""

        def decide(self, now: int, budget: int | None = None) -> list[Decision]:
            nonlocal longest
            began = time.perf_counter()
            decisions = super().decide(now, STEPS)
            longest = max(longest, time.perf_counter() - began)
            return decisions

    engine = Sliced if "sliced" in options else Engine
    with Path(os.devnull).open("wb") as events, patch("rota.simulator.run.Engine", engine):
        began = time.perf_counter()
        record = simulate(scenario, sink=json_lines(events))
        seconds = time.perf_counter() - began
    counts = Counter(jobs=len(record.jobs), starts=0, ends=0, evictions=0)
    for run in record.runs:
        counts.update(starts=run.start > 0, ends=run.ending == "finished", evictions=run.cause is not None)
    return Result(seconds, peak_mebibytes(os.getpid()), longest, dict(counts))


if __name__ == "__main__":
    print(json.dumps(asdict(_run(sys.argv[1], dict(option.split("=") for option in sys.argv[2:])))))
