"""What the engine remembers or skips to save time must hide nothing: a round without it finds no more to do."""

from contextlib import contextmanager
from unittest.mock import patch

from rota import testing
from rota.engine.engine import Engine
from rota.engine.room.finder import RoomFinder
from rota.engine.skipping import Skipper
from rota.model.decisions import Evict, Held, Start


@contextmanager
def no_shortcuts():
    with (
        patch.multiple(Skipper, is_dormant=lambda *_: False, refuse_the_hopeless=lambda *_: None),
        patch("rota.engine.placing.starting._may_find_room", lambda *_: True),
        patch("rota.engine.evicting.search.has_hope", lambda *_: True),
    ):
        yield


def simulate_with_second_thoughts(scenario):
    class Doubting(Engine):
        def decide(self, now, budget=None):
            # A late start can give an earlier job a new right, which any next round would find, shortcuts or not.
            decisions = []
            while more := super().decide(now):
                decisions += more
            decisions += super().decide(now)  # Rarely, even a round that decided nothing is not the last.
            # A task that has just been started for its victims is shielded only until the round is over.
            if self.next_wake() != now + 1 and not any(isinstance(each, Evict) for each in decisions):
                overlooked = _think_again(self, now)
                assert overlooked == [], now
            return decisions

    with patch("rota.simulator.run.Engine", Doubting):
        testing.simulate(scenario)


def _think_again(engine, now):
    state = engine._state
    holders = {hold.job.id for hold in state.holds}
    _forget(state)
    with no_shortcuts():
        decisions = Engine.decide(engine, now)
    return [
        each
        for each in decisions
        if isinstance(each, Start | Evict) or (isinstance(each, Held) and not each.firm and each.job not in holders)
    ]


def _forget(state):
    state.finder = RoomFinder(state.index)
    state.hopes.forget()
    for job in state.jobs.values():
        for unit in job.units:
            unit.judged = -1
        for group in job.groups:
            group.shape.seen, group.shape.judged = [-1, -1], -1
