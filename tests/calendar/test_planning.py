import msgspec
import pytest
from msgspec.structs import replace

from rota.engine.calendar.policies import UserQuota
from rota.engine.calendar.site import Shielded
from rota.model.bookings import Booking, BookingChanged, BookingForgotten
from rota.model.config import Access
from rota.model.nodes import Drain
from rota.model.units import DAY, FOREVER, HOUR, ONE, SECOND
from tests.calendar.lab import QUEUE, D, H, Lab, amounts, node, nodes, request, slots, stage, where

YEAR = 365 * D


INVALID = {
    "deadline is past": request("b", 0, 50, stage(10, cpu=1)),
    "only 5s": request("b", 0, 105, stage(10, cpu=1)),
    "takes 20s": request("b", 100, 119, stage(10, cpu=1), stage(10, cpu=1), order="sequence"),
    "does not divide its count": request("b", 100, 200, stage(10, 5, 2, cpu=1)),
    "gang of 0": request("b", 100, 200, stage(10, 5, 0, cpu=1)),
    "must divide a week": request("b", 100, 200, stage(10, cpu=1), every=5 * H),
    "whole number of seconds": request("b", 100, 200, stage(10, cpu=1), every=0.5),
    "needs `every`": request("b", 100, 200, stage(10, cpu=1), repeat=2),
    "1,000,000,000": request("b", 100, 200, stage(10, cpu=1), every=D, repeat=10**30),
    "1 to 100 stages": request("b", 100, 200),
    "no resources": request("b", 100, 200, stage(10, cpu=0)),
    "negative": request("b", 100, 200, stage(10, cpu=-1)),
    "whole GPUs": request("b", 100, 200, stage(10, gpu=1.5)),
    "1,000,000 pieces": request("b", 100, 200, stage(10, 10**30, cpu=1)),
    "printable": request("b\x1b[2J", 100, 200, stage(10, cpu=1)),
    "IANA": request("b", 100, 200, stage(10, cpu=1), zone="../../etc/passwd"),
    "2100": request("b", 10**12, 10**13, stage(10, cpu=1)),
    "one of its weekdays": request("b", 100, 200, stage(10, cpu=1), every=D, weekdays=(0,)),
    "too intricate": request("b", 100, 20 * YEAR, stage(9 * YEAR, cpu=0.001), every=1),
}


@pytest.mark.parametrize(("words", "asked"), INVALID.items(), ids=list(INVALID))
def test_an_invalid_request_is_told_what_is_wrong(words, asked):
    lab = Lab(nodes(1, cpu=4))
    lab.now = 100 * SECOND
    refusal = lab.calendar.plan(asked)
    assert refusal.reason == "invalid"
    assert words in refusal.message


def test_the_queue_is_checked_before_the_user_and_the_user_before_the_request():
    lab = Lab(nodes(1, cpu=4))
    assert lab.book("b", 0, 1, queue="no", user="outsider").reason == "not_bookable"
    assert lab.book("b", 0, 1, user="outsider").reason == "denied"


def test_planning_changes_nothing():
    lab = Lab(nodes(1, cpu=4))
    asked = request("b", 10, 20, stage(10, cpu=4))
    assert lab.calendar.plan(asked) == lab.calendar.plan(asked)
    assert not lab.calendar


def test_slots_begin_on_whole_seconds():
    lab = Lab(nodes(1, cpu=4))
    lab.now = 1
    assert slots(lab.book("b", 0, 10, stage(1.5, 2, 1, cpu=4))) == [(1, 1), (3, 1)]


def test_a_chain_of_broken_seconds_is_not_broken():
    booking = Lab(nodes(1, cpu=4)).book("b", 0, 10, stage(1.5, cpu=4), stage(1.5, cpu=4), order="chain")
    assert slots(booking) == [(0, 1), (2, 1)]


def test_stages_are_tried_in_another_order_before_a_refusal():
    lab = Lab(nodes(1, cpu=4))
    lab.book("wall", 20, 30, stage(10, cpu=4))
    assert slots(lab.book("b", 0, 40, stage(10, cpu=4), stage(20, cpu=4))) == [(30, 1), (0, 1)]


def test_an_endless_repeat_meets_a_booking_decades_away():
    lab = Lab(nodes(1, cpu=4))
    lab.book("often", 0, 1, stage(1, cpu=1), every=10)
    lab.book("far", 50 * YEAR + 5, 50 * YEAR + 6, stage(1, cpu=4))
    refusal = lab.book("b", 5, 6, stage(1, cpu=1), every=10)
    assert (refusal.reason, refusal.at) == ("no_capacity", (50 * YEAR + 5) * SECOND)
    assert slots(lab.book("b", 5, 7, stage(1, cpu=1), every=10)) == [(6, 1)]


def test_a_long_slot_is_planned_beside_a_series_with_a_short_period():
    lab = Lab(nodes(1, cpu=4))
    lab.book("often", 100 * D, 100 * D + 1, stage(1, cpu=1), every=2, user="ann")
    assert lab.book("b", 0, YEAR, stage(YEAR, cpu=4)).at == 100 * DAY
    assert slots(lab.book("b", 0, YEAR, stage(YEAR, cpu=3))) == [(0, 1)]


def test_a_far_deadline_finds_the_end_of_a_long_series():
    lab = Lab(nodes(1, cpu=4))
    lab.book("series", 0, 30, stage(30, cpu=4), every=60, repeat=10**7)
    assert slots(lab.book("b", 0, 60 * YEAR, stage(31, cpu=1))) == [(6 * 10**8 - 30, 1)]


def test_more_batches_than_could_ever_fit_are_refused_for_capacity():
    assert Lab(nodes(1, cpu=1)).book("b", 0, 900, stage(1, 10**6, 1, cpu=1)).reason == "no_capacity"
    assert Lab(nodes(1, cpu=1)).book("b", 0, 9999, stage(1, 1001, 1, cpu=1)).reason == "invalid"


def test_amounts_beyond_64_bits_are_exact():
    huge = 10**18
    lab = Lab(nodes(3, memory=huge), average=50, window=20 * SECOND)
    assert slots(lab.book("a", 0, 10, stage(10, 2, memory=huge))) == [(0, 2)]
    assert slots(lab.book("b", 0, 10, stage(10, memory=huge - 1))) == [(0, 1)]
    assert lab.book("c", 0, 10, stage(10, memory=2)).reason == "no_capacity"
    assert lab.book("c", 10, 20, stage(10, memory=2)).reason == "average_quota"
    assert slots(lab.book("c", 10, 20, stage(10, memory=1))) == [(10, 1)]


class TestNodes:
    def test_selectors_taints_and_cordons_narrow_the_nodes(self):
        ssd = {"disk": "ssd"}
        machines = [node("plain", cpu=4), node("tainted", ssd, ["x"], cpu=4)]
        lab = Lab([*machines, replace(node("cordoned", ssd, cpu=4), cordoned=True)])
        assert lab.book("b", 0, 10, stage(10, cpu=1, selector=ssd)).reason == "no_capacity"
        lab.book("b", 0, 10, stage(10, cpu=1, selector=ssd, tolerations=["x"]))
        assert where(lab, "b", 0) == {"tainted": 1}

    def test_what_others_occupy_is_not_sold(self):
        lab = Lab([replace(node("n", cpu=4), occupied=amounts(cpu=1))])
        assert lab.book("b", 0, 10, stage(10, cpu=4)).largest.resources == amounts(cpu=3)

    def test_a_slot_steps_over_a_drain(self):
        lab = Lab(nodes(1, cpu=4))
        lab.planned_drains = [Drain(node="n-0", start=5 * SECOND, end=30 * SECOND)]
        assert [(one.kind, one.name) for one in lab.book("b", 0, 10, stage(10, cpu=1)).in_the_way] == [("drain", "n-0")]
        assert slots(lab.book("b", 0, 60, stage(10, cpu=1))) == [(30, 1)]

    def test_a_shielded_task_keeps_its_room_under_a_max_as_well_as_on_its_node(self):
        lab = Lab(nodes(2, cpu=4))
        lab.ceilings = {"root": amounts(cpu=5)}
        lab.tasks = [Shielded("pinned", "root.other", "n-0", amounts(cpu=2), 50 * SECOND)]
        assert [one.name for one in lab.book("b", 0, 10, stage(10, cpu=4)).in_the_way] == ["pinned"]
        assert slots(lab.book("b", 0, 99, stage(10, cpu=4))) == [(50, 1)]

    def test_shares_of_a_gpu_fit_device_by_device(self):
        lab = Lab(nodes(1, gpu=2))
        assert lab.book("three", 0, 10, stage(10, 3, gpu=0.6)).reason == "no_capacity"
        assert slots(lab.book("two", 0, 10, stage(10, 2, gpu=0.6))) == [(0, 2)]
        assert lab.book("half", 0, 10, stage(10, gpu=0.5)).reason == "no_capacity"
        assert slots(lab.book("rest", 0, 10, stage(10, 2, gpu=0.4))) == [(0, 2)]

    def test_a_whole_gpu_needs_a_device_that_no_share_has(self):
        lab = Lab(nodes(1, gpu=3))
        lab.book("shares", 0, 10, stage(10, 3, gpu=0.6))
        assert slots(lab.book("whole", 0, 99, stage(10, gpu=1))) == [(10, 1)]

    def test_pieces_keep_together_and_off_gpu_nodes(self):
        lab = Lab([node("gpu", cpu=4, gpu=1), node("small", cpu=2), node("large", cpu=8)])
        lab.book("b", 0, 10, stage(10, 4, cpu=1))
        assert where(lab, "b", 0) == {"large": 4}

    @pytest.mark.parametrize("count", [2, 30])
    def test_a_piece_moves_to_make_room_unless_a_task_runs_in_it(self, count):
        lab = Lab([node("ssd", {"disk": "ssd"}, cpu=4), *nodes(count - 1, cpu=4)])
        lab.book("any", 0, 10, stage(10, cpu=4))
        assert where(lab, "any", 0) == {"ssd": 1}
        picky = stage(10, cpu=4, selector={"disk": "ssd"})
        lab.busy = {("any", "ssd")}
        assert lab.book("picky", 0, 10, picky).reason == "no_capacity"
        lab.busy = set()
        assert slots(lab.book("picky", 0, 10, picky)) == [(0, 1)]
        assert where(lab, "any", 0) == {"n-0": 1}
        assert lab.decisions == [BookingChanged(lab.calendar.get("any"))]

    def test_only_the_occurrence_that_is_in_the_way_moves(self):
        lab = Lab([node("ssd", {"disk": "ssd"}, cpu=4), node("plain", cpu=4)])
        lab.book("daily", 0, H, stage(H, cpu=4), every=D)
        lab.book("picky", D, D + H, stage(H, cpu=4, selector={"disk": "ssd"}))
        assert [where(lab, "daily", day * D) for day in range(3)] == [{"ssd": 1}, {"plain": 1}, {"ssd": 1}]

    def test_a_whole_series_moves_for_another_also_once_it_has_begun(self):
        lab = Lab(nodes(2, cpu=5))
        lab.book("twos", 0, H, stage(H, 2, cpu=2), every=D)
        lab.now = 400 * DAY + 2 * HOUR
        assert slots(lab.book("threes", 401 * D, 401 * D + H, stage(H, 2, cpu=3), every=D)) == [(401 * D, 2)]
        assert where(lab, "twos", 999 * D) == where(lab, "threes", 999 * D) == {"n-0": 1, "n-1": 1}

    def test_a_bookings_first_stage_makes_room_for_its_second(self):
        booking = Lab(nodes(2, cpu=5)).book("b", 0, 99, stage(10, 2, cpu=2), stage(10, 2, cpu=3))
        assert [(slot.start, slot.nodes) for slot in booking.slots] == [(0, {"n-0": 1, "n-1": 1})] * 2

    def test_a_repeat_needs_no_node_that_is_free_every_time(self):
        lab = Lab(nodes(2, cpu=4))
        lab.planned_drains = [Drain(node=f"n-{day}", start=day * DAY, end=day * DAY + HOUR) for day in range(2)]
        lab.book("daily", 0, H, stage(H, cpu=4), every=D)
        assert [where(lab, "daily", day * D) for day in range(2)] == [{"n-1": 1}, {"n-0": 1}]

    def test_occurrences_that_overlap_take_turns_on_the_nodes(self):
        lab = Lab(nodes(2, cpu=4))
        assert slots(lab.book("b", 0, 25 * H, stage(25 * H, cpu=4), every=D)) == [(0, 1)]
        assert [where(lab, "b", day * D + 2 * H) for day in (0, 1, 1000)] == [{"n-0": 1}, {"n-1": 1}, {"n-0": 1}]
        assert slots(lab.book("between", 999 * D, 1000 * D, stage(H, cpu=4))) == [(999 * D + H, 1)]


class TestRefusals:
    def test_it_names_the_time_and_the_bookings_and_offers_a_time_and_a_size(self):
        lab = Lab(nodes(4, gpu=8))
        lab.book("paper", 0, 8 * H, stage(8 * H, 2, gpu=8))
        lab.book("demo", H, 9 * H, stage(8 * H, 3, gpu=4))
        refusal = lab.book("evals", 2 * H, 4 * H, stage(2 * H, gpu=8))
        assert refusal.message == (
            "At 2h it needs 8 GPUs, and the calendar of root.q has 4 left of 32 (paper has 16 GPUs, demo has 12 GPUs). "
            "This would fit: the same from 8h, or 4 GPUs at the time asked for."
        )
        assert (refusal.at, refusal.nearest, refusal.nearest_end) == (2 * HOUR, 8 * HOUR, 10 * HOUR)
        assert refusal.largest.resources == amounts(gpu=4)

    @pytest.mark.parametrize(
        ("taken", "asked", "offered"),
        [({"gpu": 0.7}, {"gpu": 0.5}, {"gpu": 0.3}), ({"memory": 7 * 2**30}, {"memory": 3 * 2**30}, {"memory": 2**30})],
    )
    def test_a_share_or_memory_alone_is_offered_smaller_too(self, taken, asked, offered):
        lab = Lab(nodes(1, gpu=1, memory=8 * 2**30))
        lab.book("first", 0, 10, stage(10, **taken))
        assert lab.book("b", 0, 10, stage(10, **asked)).largest.resources == amounts(**offered)

    def test_the_nearest_time_may_be_earlier(self):
        lab = Lab(nodes(1, cpu=4))
        lab.book("wall", 100, 200, stage(100, cpu=4))
        assert lab.book("b", 105, 115, stage(10, cpu=4)).nearest == 90 * SECOND

    def test_it_names_the_quota(self):
        lab = Lab(nodes(1, cpu=4), peak=50, average=25)
        lab.book("long", 0, 11 * H, stage(11 * H, cpu=2), user="ann")
        assert (
            "ann's peak quota has 0 left of 2 (long has 2 CPUs)"
            in lab.book("b", 0, 9, stage(9, cpu=1), user="ann").message
        )
        refusal = lab.book("b", 12 * H, 14 * H, stage(2 * H, cpu=2), user="ann")
        assert "leaves 2 CPUs for only 1h after long, and this needs 2h" in refusal.message


class TestOwnership:
    def test_an_admins_update_leaves_the_booking_with_its_user(self):
        lab = Lab(nodes(1, cpu=4))
        lab.book("b", 0, 10, stage(10, cpu=1), user="ann", share_with=Access(groups=("ml",)))
        assert [lab.calendar.may_use("b", user, groups) for user, groups in [("bob", ["ml"]), ("bob", [])]] == [
            True,
            False,
        ]
        assert lab.book("b", 0, 20, stage(20, cpu=1), user="bob", groups=("ml",)).reason == "denied"
        assert lab.book("b", 0, 20, stage(20, cpu=1), user="admin").request.user == "ann"

    def test_asking_again_changes_nothing_even_once_it_has_begun(self):
        lab = Lab(nodes(1, cpu=4))
        first = lab.book("b", 0, 10, stage(10, cpu=1))
        lab.now = 5 * SECOND
        assert lab.book("b", 0, 10, stage(10, cpu=1), queue="q") is first

    def test_an_update_in_mid_slot_stays_on_its_node(self):
        lab = Lab([node("large", cpu=8), node("small", cpu=4)])
        lab.book("b", 0, 10, stage(10, cpu=8))
        lab.now = 5 * SECOND
        lab.book("b", 5, 20, stage(15, cpu=4))
        assert where(lab, "b", 5) == {"large": 1}

    @pytest.mark.parametrize("change", ["cancel", "update", "cancel and give the name away"])
    def test_past_slots_count_after_a_change_and_a_restart(self, change):
        lab = Lab(nodes(1, cpu=4), average=25)
        lab.book("b", 0, 6 * H, stage(6 * H, cpu=4), user="ann")
        lab.now = 5 * HOUR
        if change == "update":
            lab.book("b", 9 * D, 9 * D + 1, stage(1, cpu=1), user="ann")
        else:
            assert lab.calendar.cancel("b")[0].booking.cancelled
        if change.endswith("away"):
            assert slots(lab.book("b", 9 * D, 9 * D + 1, stage(1, cpu=1), user="bob"))
        lab.restart()
        assert lab.calendar.allowance("q", "ann").left == {"cpu": 4 * ONE * HOUR}
        assert lab.book("more", 6 * H, 8 * H, stage(H + 1, cpu=4), user="ann").reason == "average_quota"
        assert slots(lab.book("more", 6 * H, 8 * H, stage(H, cpu=4), user="ann")) == [(6 * H, 1)]

    def test_a_booking_is_forgotten_once_it_counts_for_nothing(self):
        lab = Lab(nodes(1, cpu=4))
        lab.book("ended", 0, 10, stage(10, cpu=1))
        lab.book("cancelled", 0, 10, stage(10, cpu=1))
        lab.now = 5 * SECOND
        lab.calendar.cancel("cancelled")
        assert lab.enforce(at=D) == []
        assert lab.enforce(at=D + 5) == [BookingForgotten("cancelled")]
        assert lab.enforce(at=31 * D) == [BookingForgotten("ended")]
        assert not lab.calendar
        assert not lab.calendar.booked_nodes()

    def test_a_booking_survives_json(self):
        lab = Lab(nodes(2, cpu=4))
        booking = lab.book("b", 0, 25 * H, stage(25 * H, cpu=4), every=D, zone="UTC")
        assert msgspec.json.decode(msgspec.json.encode(booking), type=Booking) == booking


class TestPolicyPlugins:
    def test_the_planner_steers_around_a_plugins_quota(self):
        class ByGroup:
            def booking_quota(self, booker):
                return UserQuota() if "staff" in booker.groups else UserQuota(peak=amounts(cpu=1))

        lab = Lab(nodes(1, cpu=4), policy="by-group")
        assert lab.book("b", 0, 20, stage(10, cpu=1)).reason == "not_bookable"
        lab.plugins["by-group"] = ByGroup()
        assert slots(lab.book("b", 0, 20, stage(10, 2, 1, cpu=1))) == [(0, 1), (10, 1)]
        assert slots(lab.book("c", 0, 20, stage(10, 2, 1, cpu=1), user="ann", groups=("staff",))) == [(0, 2)]

    def test_a_plugin_may_refuse_a_layout_and_has_no_say_when_it_fails(self):
        class Fussy:
            def booking_quota(self, booker):
                raise RuntimeError

            def refuse_booking(self, booking):
                return "Not at night." if booking.slots[0].start == 0 else None

        lab = Lab(nodes(1, cpu=4), policy="fussy")
        lab.plugins["fussy"] = Fussy()
        assert lab.book("b", 0, 10, stage(10, cpu=4)).message == "Not at night."
        assert slots(lab.book("b", 10, 20, stage(10, cpu=4))) == [(10, 1)]
        assert set(lab.failures) == {("fussy", "booking_quota")}


def test_pieces_with_no_end_cover_every_state_and_no_more():
    lab = Lab(nodes(1, cpu=4))
    lab.book("hourly", 0, 10, stage(10, cpu=1), every=H)
    lab.book("far", 9 * YEAR, 9 * YEAR + 5, stage(5, cpu=1))
    pieces = lab.calendar.pieces_on("n-0", 0, FOREVER)
    assert len(pieces) < 10
    assert {piece.booking for piece in pieces if piece.start == 9 * YEAR * SECOND} == {"hourly", "far"}
    assert pieces == lab.calendar.pieces(0, FOREVER)
    assert [lab.calendar.next_slot(name, 9 * YEAR * SECOND) for name in ("hourly", "far")] == [
        (9 * YEAR + H) * SECOND,
        None,
    ]
    assert lab.calendar.allowance(QUEUE, "ann").peak == amounts(cpu=4)
