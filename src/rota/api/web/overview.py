"""What every view needs at every update. Unlike the API's status, it visits no node and no job."""

from msgspec import Struct

from rota.model.units import Millis
from rota.model.wire.base import Quantities, to_quantities
from rota.model.wire.cluster import Queue, WorldKind
from rota.service import views
from rota.service.world import World


class Overview(Struct, kw_only=True):
    world: WorldKind
    now: Millis
    capacity: Quantities
    queues: list[Queue]  # The root comes first.
    notices: list[str]


def overview(world: World) -> Overview:
    scheduler = world.scheduler
    return Overview(
        world=world.kind,
        now=scheduler.now(),
        capacity=to_quantities(scheduler.engine.capacity()),
        queues=[views.queue(status) for status in scheduler.engine.queues()],
        notices=views.notices(world),
    )
