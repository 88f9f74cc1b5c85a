"""Bookings as iCalendar (RFC 5545)."""

from collections.abc import Iterable
from datetime import UTC, date, datetime
from typing import Any
from uuid import NAMESPACE_URL, uuid5
from zoneinfo import ZoneInfo

from icalendar import Calendar, Event

from rota.cli.booking_phrases import first_span, period_of, pieces
from rota.cli.times import later
from rota.model.units import DAY, HOUR, MINUTE, SECOND, WEEK
from rota.model.wire.bookings import Booking, Slot

_FREQUENCIES = {"WEEKLY": WEEK, "DAILY": DAY, "HOURLY": HOUR, "MINUTELY": MINUTE, "SECONDLY": SECOND}
_DAYS = ["MO", "TU", "WE", "TH", "FR", "SA", "SU"]


def to_icalendar(bookings: Iterable[Booking]) -> bytes:
    """An event for each slot. Its id stays the same, so importing again updates it."""
    calendar = Calendar()
    calendar.add("prodid", "-//rota//bookings//EN")
    calendar.add("version", "2.0")
    for booking in bookings:
        for index, slot in enumerate(booking.slots):
            calendar.add_component(_event(booking, index, slot))
    calendar.add_missing_timezones(first_date=date(date.today().year - 1, 1, 1))
    return bytes(calendar.to_ical())


def _event(booking: Booking, index: int, slot: Slot) -> Event:
    request = booking.request
    period = period_of(request)
    # Only whole days follow the wall clock.
    zone = ZoneInfo(request.zone) if period and period % DAY == 0 and request.zone != "UTC" else UTC
    start = slot.start.astimezone(zone)
    event = Event()
    event.add("uid", str(uuid5(NAMESPACE_URL, f"rota:{booking.queue}/{booking.name}/{index}")))
    event.add("dtstamp", booking.accepted.astimezone(UTC))
    event.add("dtstart", start)
    event.add("dtend", slot.end.astimezone(zone))
    event.add("summary", f"{booking.name}: {pieces(slot.resources, slot.count)}")
    event.add("description", f"Booked by {booking.user} in {booking.queue}.")
    if period is None:
        event.add("status", "CANCELLED" if booking.dropped else "CONFIRMED")
        return event
    event.add("rrule", _rule(booking, period, start))
    offset = slot.start - first_span(booking)[0]
    for lost in booking.dropped:
        event.add("exdate", later(lost.astimezone(zone), offset))
    return event


def _rule(booking: Booking, period: int, start: datetime) -> dict[str, Any]:
    request = booking.request
    frequency, unit = next((name, unit) for name, unit in _FREQUENCIES.items() if period % unit == 0)
    rule: dict[str, Any] = {"freq": frequency, "interval": period // unit}
    if request.every == "weekday":
        # The weekdays are those of the earliest start, and a slot may come a day or more after it.
        anchor = max(request.earliest or booking.accepted, booking.accepted).astimezone(start.tzinfo)
        rule["byday"] = [_DAYS[(day + (start.date() - anchor.date()).days) % 7] for day in range(5)]
    return rule | ({"count": request.repeat} if request.repeat else {})
