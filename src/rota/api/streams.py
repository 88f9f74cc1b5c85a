"""What goes into replies that last: lines of JSON, and events as they happen."""

import asyncio
from collections.abc import AsyncIterator, Sequence

import msgspec

from rota.model.wire.cluster import Event
from rota.service.feed import Feed

KEEP_ALIVE_SECONDS = 30
GATHER_SECONDS = 0.02  # A busy cluster's events go out in batches.


async def as_lines(batches: AsyncIterator[Sequence[object]]) -> AsyncIterator[bytes]:
    """An empty batch is a blank line, which keeps a quiet connection alive."""
    encode = msgspec.json.Encoder().encode_lines
    async for batch in batches:
        yield encode(batch) or b"\n"


async def event_batches(feed: Feed, after: int, *, follow: bool) -> AsyncIterator[list[Event]]:
    """The recent events with a `seq` above `after`, and with `follow` all later ones too."""
    while True:
        events, after = feed.since(after), feed.seq
        yield events
        if not follow:
            return
        await feed.wait(after, KEEP_ALIVE_SECONDS)
        await asyncio.sleep(GATHER_SECONDS)
