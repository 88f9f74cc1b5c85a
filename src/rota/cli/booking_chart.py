"""How much of a calendar is booked, drawn in block characters."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta
from itertools import pairwise
from math import ceil
from shutil import get_terminal_size

from rota.cli.booking_phrases import amounts
from rota.model.wire.bookings import Booking, Calendar

_CELL = timedelta(minutes=30)
_CELLS_A_DAY = 48
_LABEL = len("Mon 28 Dec  ")
_BLOCKS, _PLAIN = "·▁▂▃▄▅▆▇█", ".1234567#"


def draw(calendar: Calendar, bookings: Sequence[Booking], days: Sequence[date], moment: datetime) -> Iterator[str]:
    """A line for each day. A cell is half an hour, as high as the part of the scarcest resource that is booked."""
    marks = _BLOCKS if (sys.stdout.encoding or "").lower().startswith("utf") else _PLAIN
    levels = {day: [0.0] * _CELLS_A_DAY for day in days}
    names: dict[date, dict[str, None]] = {day: {} for day in days}
    on_calendar = [booking for booking in bookings if booking.queue == calendar.queue]
    for start, end, level in _load(on_calendar, amounts(calendar.capacity)):
        for day, cell in _cells(max(start, moment), end, moment, days[-1]):
            levels[day][cell] = max(level, levels[day][cell])
    for booking in on_calendar:
        for one in booking.upcoming:
            for day, _ in _cells(max(one.start, moment), one.end, moment, days[-1]):
                names[day][booking.name] = None
    room = max(get_terminal_size().columns - _LABEL - _CELLS_A_DAY - 2, 12)
    yield " " * _LABEL + "".join(f"{hour:02}    " for hour in range(0, 24, 3)) + f"  {moment.tzinfo}"
    for day in days:
        cells = "".join(marks[min(ceil(level * 8), 7) if level < 1 else 8] for level in levels[day])
        past = _cell(moment) if day == moment.date() else 0
        listed = ", ".join(names[day])
        listed = listed if len(listed) <= room else f"{listed[: room - 3]}..."
        yield f"{day:%a %d %b}  {' ' * past}{cells[past:]}  {listed}".rstrip()
    yield " " * _LABEL + f"{marks[0]} free  {marks[4]} half booked  {marks[8]} full"


def _load(bookings: Sequence[Booking], capacity: dict[str, int]) -> Iterator[tuple[datetime, datetime, float]]:
    changes: dict[datetime, Counter[str]] = {}
    for one in (one for booking in bookings for one in booking.upcoming):
        changes.setdefault(one.start, Counter()).update(taken := amounts(one.resources))
        changes.setdefault(one.end, Counter()).subtract(taken)
    load = Counter[str]()
    for start, end in pairwise(sorted(changes)):
        load.update(changes[start])
        if level := max((amount / (capacity.get(name) or 1) for name, amount in load.items()), default=0):
            yield start, end, level


def _cells(start: datetime, end: datetime, moment: datetime, last: date) -> Iterator[tuple[date, int]]:
    """Those that a span touches, by the wall clock."""
    instant = start.timestamp()
    while instant < end.timestamp() and (local := datetime.fromtimestamp(instant, moment.tzinfo)).date() <= last:
        yield local.date(), _cell(local)
        into_cell = timedelta(minutes=local.minute, seconds=local.second, microseconds=local.microsecond) % _CELL
        instant = round(instant + (_CELL - into_cell).total_seconds())


def _cell(local: datetime) -> int:
    return timedelta(hours=local.hour, minutes=local.minute) // _CELL
