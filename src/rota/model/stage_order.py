"""How a booking's stages relate. Apart from `bookings`, which the client would otherwise load for every command."""

from typing import Literal

StageOrder = Literal["all", "any", "sequence", "chain"]
