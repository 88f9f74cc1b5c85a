"""Reading the quantities and durations in a request, with errors that name the field."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime

from rota.formats.quantities import parse_amount, parse_duration, resource_name
from rota.model.errors import BadInput
from rota.model.occurrences import LAST_INSTANT
from rota.model.units import DAY, WEEK, Millis
from rota.model.wire.base import to_millis

NAMED_PERIODS = {"day": DAY, "weekday": DAY, "week": WEEK}


def read_resources(field: str, quantities: Mapping[str, str]) -> dict[str, int]:
    resources = {}
    for written, text in quantities.items():
        name = resource_name(written)
        with _reading(f"{field}.{written}"):
            if name in resources:
                raise BadInput(f"{name} is named twice")
            resources[name] = parse_amount(name, text)
    return resources


def read_duration(field: str, text: str) -> Millis:
    with _reading(field):
        span = parse_duration(text)
        if span <= 0:
            raise BadInput("must be above 0")
        return span


def read_optional_duration(field: str, text: str | None) -> Millis | None:
    return None if text is None else read_duration(field, text)


def read_period(field: str, text: str) -> Millis:
    return NAMED_PERIODS.get(text) or read_duration(field, text)


def read_time(field: str, time: datetime | None, default: Millis) -> Millis:
    instant = default if time is None else to_millis(time)
    if not 0 <= instant <= LAST_INSTANT:
        raise BadInput(f"{field}: must be between the years 1970 and 2100")
    return instant


@contextmanager
def _reading(field: str) -> Iterator[None]:
    try:
        yield
    except (BadInput, ValueError) as error:
        raise BadInput(f"{field}: {error}") from error
