"""Reading the configuration file that a command was given."""

from collections.abc import Iterator
from pathlib import Path

from rota.cli.output import count, say
from rota.formats.foreign_queues import walk
from rota.model.config import Config
from rota.model.units import MEMORY, ONE

_LEAST_LIKELY_BYTES = 1 << 20


def read_config(file: Path) -> tuple[Config, list[str]]:
    """The configuration, and the notes on it, which the user has been shown."""
    from rota.formats.inputs import load_config

    config, notes = load_config(file)
    notes += [f"{file}: {doubt}" for doubt in _doubts(config)]
    for note in notes:
        say(note, color="yellow")
    return config, notes


def _doubts(config: Config) -> Iterator[str]:
    for path, queue in walk(config.root):
        for quota in (queue.guaranteed, queue.max, *(limit.max for limit in queue.limits)):
            if 0 < (size := quota.amounts.get(MEMORY, 0) // ONE) < _LEAST_LIKELY_BYTES:
                yield f"{path} names only {count(size, 'byte')} of memory; did you mean {size}Gi or {size}Mi?"
