"""Times and sizes, taken the same way in every benchmark."""

import os
import time
from collections.abc import Callable
from pathlib import Path


def timed(work: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def peak_mebibytes(pid: int) -> float:
    """Not `ru_maxrss`, which a new process inherits from its parent."""
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def environment_for(home: str | Path) -> dict[str, str]:
    """Without the caller's own settings for rota. An installed copy does not compile at every start, either."""
    ours = ("ROTA_", "PYTHONDONTWRITEBYTECODE")
    return {name: value for name, value in os.environ.items() if not name.startswith(ours)} | {"ROTA_HOME": str(home)}
