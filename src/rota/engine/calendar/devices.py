"""Shares of a GPU, which fit only device by device (L3)."""

from functools import lru_cache

from rota.engine.calendar.steps import Ints
from rota.model.units import ONE


def usable_by_shares(gpus: Ints, each: int) -> Ints:
    """How much of the whole devices shares of `each` can take. What is left over on a device is no use to them."""
    result: Ints = gpus // ONE * (ONE // each * each)
    return result


@lru_cache(maxsize=4096)
def gpu_room(capacity: int, taken: int, shares: tuple[tuple[int, int], ...], each: int) -> int:
    """How many pieces of `each` fit beside `taken` in all, of which `shares` are sizes below one with their counts.

    It is -1 where what is there does not fit itself.
    """
    devices = (capacity - taken + sum(size * count for size, count in shares)) // ONE
    if not _packs(devices, shares):
        return -1
    low, high = 0, (capacity - taken) // each
    while low < high:
        more = (low + high + 1) // 2
        fits = _packs(devices, (*shares, (each, more))) if each < ONE else _packs(devices - more * each // ONE, shares)
        low, high = (more, high) if fits else (low, more - 1)
    return low


def _packs(devices: int, shares: tuple[tuple[int, int], ...]) -> bool:
    """First fit, largest first."""
    free: list[int] = []
    for size, count in sorted(shares, reverse=True):
        for device, room in enumerate(free):
            placed = min(count, room // size)
            free[device] -= placed * size
            count -= placed
        full, rest = divmod(count, ONE // size)
        free += [ONE % size] * full + [ONE - rest * size] * (rest > 0)
    return len(free) <= devices
