from msgspec.structs import replace

from rota.model.bookings import BookingChanged, BookingDropped
from rota.model.nodes import Drain
from rota.model.units import DAY, HOUR, SECOND
from tests.calendar.lab import D, H, Lab, amounts, node, nodes, stage, where


def dropped(decisions):
    return [(one.booking, one.start // SECOND) for one in decisions if isinstance(one, BookingDropped)]


def test_nothing_is_looked_at_until_the_site_changes():
    lab = Lab(nodes(1, cpu=4))
    lab.book("b", D, D + H, stage(H, cpu=4), every=D)
    assert (lab.calendar.enforce(), lab.calendar.next_wake()) == ([], None)


def test_a_piece_moves_off_a_lost_node_where_there_is_room():
    lab = Lab(nodes(2, cpu=4))
    lab.book("b", 10, 20, stage(10, cpu=4))
    assert lab.enforce(lose=["n-0"]) == [BookingChanged(lab.calendar.get("b"))]
    assert where(lab, "b", 10) == {"n-1": 1}
    assert list(lab.calendar.booked_nodes()) == ["n-1"]


def test_the_newer_booking_gives_its_node_to_the_older():
    lab = Lab([*nodes(2, cpu=4), node("crumbs", cpu=3), node("more crumbs", cpu=3)])
    lab.book("old", 10, 20, stage(10, cpu=4))
    lab.book("new", 10, 20, stage(10, cpu=4))
    lab.book("newest, at another time", 20, 30, stage(10, cpu=4))
    assert dropped(lab.enforce(lose=["n-0"])) == [("new", 10)]
    assert where(lab, "old", 10) == {"n-1": 1}


def test_other_pieces_are_rearranged_before_any_is_dropped():
    ssd = {"disk": "ssd"}
    lab = Lab([node("a", ssd, cpu=4), node("b", ssd, cpu=4), node("c", cpu=4)])
    lab.book("picky", 10, 20, stage(10, cpu=4, selector=ssd))
    lab.book("easy", 10, 20, stage(10, cpu=4))
    assert dropped(lab.enforce(lose=["a"])) == []
    assert [where(lab, name, 10) for name in ("picky", "easy")] == [{"b": 1}, {"c": 1}]


def test_a_booking_with_no_node_left_takes_no_other_down_with_it():
    lab = Lab([node("a", {"disk": "ssd"}, cpu=4), node("b", cpu=4)])
    lab.book("picky", 10, 20, stage(10, cpu=4, selector={"disk": "ssd"}))
    lab.book("easy", 10, 20, stage(10, cpu=4))
    assert dropped(lab.enforce(lose=["a"])) == [("picky", 10)]


def test_a_smaller_guarantee_drops_only_those_that_take_what_is_short():
    lab = Lab(nodes(1, cpu=8, gpu=4))
    for name, resources in [("old", {"gpu": 2}), ("new", {"gpu": 2}), ("newest", {"cpu": 8})]:
        lab.book(name, 10, 20, stage(10, **resources))
    lab.guarantee = amounts(gpu=3)
    assert dropped(lab.enforce()) == [("new", 10)]


def test_each_occurrence_is_judged_as_it_enters_the_window_also_after_a_restart():
    lab = Lab(nodes(2, cpu=4))
    lab.book("b", 5 * H, 6 * H, stage(H, 2, cpu=4), every=D)
    assert lab.enforce(lose=["n-0"]) == []
    for day in range(2):
        lab.now = lab.calendar.next_wake()
        assert lab.now == day * DAY + 4 * HOUR
        assert dropped(lab.calendar.enforce()) == [("b", day * D + 5 * H)]
        lab.restart()
        assert lab.calendar.enforce() == []
    assert lab.calendar.next_slot("b", 0) == 2 * DAY + 5 * HOUR


def test_a_dropped_occurrence_frees_its_room():
    lab = Lab(nodes(2, cpu=4))
    lab.book("b", 10, 20, stage(10, 2, cpu=4), every=D)
    lab.enforce(lose=["n-0"])
    assert lab.book("other", 10, 20, stage(10, cpu=4)).slots[0].nodes == {"n-1": 1}


def test_a_piece_in_use_stays_on_a_cordoned_node():
    lab = Lab(nodes(1, cpu=4))
    lab.book("b", 0, 20, stage(20, cpu=4))
    lab.busy = {("b", "n-0")}
    lab.machines["n-0"] = replace(lab.machines["n-0"], cordoned=True)
    assert lab.enforce(at=5) == []


def test_a_piece_in_use_leaves_a_node_only_when_its_drain_begins():
    lab = Lab(nodes(2, cpu=4))
    lab.book("b", 0, 20, stage(20, cpu=4))
    lab.busy, lab.planned_drains = {("b", "n-0")}, [Drain(node="n-0", start=10 * SECOND)]
    assert lab.enforce(at=5) == []
    lab.now = lab.calendar.next_wake()
    assert (lab.now, dropped(lab.calendar.enforce()), where(lab, "b", 10)) == (10 * SECOND, [], {"n-1": 1})


def test_a_far_drain_moves_pieces_at_once_so_that_their_refuge_is_not_sold():
    lab = Lab(nodes(2, cpu=4))
    lab.book("daily", 0, H, stage(H, cpu=4), every=D)
    lab.planned_drains = [Drain(node="n-0", start=9 * DAY, end=9 * DAY + HOUR)]
    assert dropped(lab.enforce()) == []
    assert [where(lab, "daily", day * D) for day in (8, 9, 10)] == [{"n-0": 1}, {"n-1": 1}, {"n-0": 1}]
    assert lab.book("late", 9 * D, 9 * D + H, stage(H, cpu=4)).reason == "no_capacity"


def test_shares_that_no_longer_pack_are_dropped():
    lab = Lab(nodes(1, gpu=3))
    for name in "abc":
        lab.book(name, 10, 20, stage(10, gpu=0.6))
    lab.machines["n-0"] = node("n-0", gpu=2)
    assert dropped(lab.enforce()) == [("c", 10)]
