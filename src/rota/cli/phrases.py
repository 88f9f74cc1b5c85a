"""Times, spans, amounts and states as the commands write them."""

from datetime import UTC, datetime, timedelta
from functools import lru_cache

from rota.cli.output import Styled
from rota.model.reasons import Certainty
from rota.model.units import DAY, HOUR, MINUTE, SECOND, describe_amount, format_duration
from rota.model.wire.jobs import State

STATES: dict[State, Styled] = {
    "waiting": Styled("waiting", "yellow"),
    "running": Styled("running", "cyan"),
    "succeeded": Styled("succeeded", "green"),
    "failed": Styled("failed", "red"),
    "cancelled": Styled("cancelled", "bright_black"),
    "timed_out": Styled("timed_out", "red"),
}


def now() -> datetime:
    return datetime.now(UTC)


def clock(time: datetime, today: datetime) -> str:
    """A time in the user's zone, with as much of the date as it needs: `11:20`, `Fri 02:00`, `4 Jan 2027 09:00`."""
    local = time.astimezone()
    days_ahead = (local.date() - today.astimezone().date()).days
    if days_ahead == 0:
        return f"{local:%H:%M}"
    return f"{local:%a %H:%M}" if 0 < days_ahead < 7 else f"{local.day} {local:%b %Y %H:%M}"


def span(length: timedelta) -> str:
    """Its two largest units: `2d3h`, `5m12s`."""
    return _span(int(length.total_seconds()))


def start_time(start: datetime, certainty: Certainty | None, today: datetime) -> str:
    """What follows "starts": a promise reads differently from a guess."""
    if certainty != "promised":
        return f"at about {clock(start, today)}"
    return f"by {clock(start + timedelta(minutes=1, microseconds=-1), today)}"  # Rounded up, so that it is kept.


def rounded(resource: str, amount: int) -> str:
    """An amount without its resource's name: `2.5`, `7.8Gi`."""
    return describe_amount(resource, amount).split()[0]


def short_queue(path: str) -> str:
    return path.removeprefix("root.")


@lru_cache(maxsize=4096)
def _span(seconds: int) -> str:
    length = max(seconds, 0) * SECOND
    step = HOUR if length >= DAY else MINUTE if length >= HOUR else SECOND
    return format_duration(length - length % step)
