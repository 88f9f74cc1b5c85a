"""A job that lacks room rules out only those that ask at least as much."""

import pytest

from tests.engine.driving import Lab, starts


def behind_a_hold():
    """Each of two nodes has 2 CPUs free, which are held from t=100."""
    lab = Lab(nodes={"a": {"cpu": 4}, "b": {"cpu": 4}})
    lab.submit("running", cpu=2, count=2, limit=100, group={"one_per_node": True})
    assert starts(lab.submit("wide", cpu=4, count=2, min=2)) == []
    return lab


@pytest.mark.parametrize("count", [1, 2])
def test_a_job_that_is_too_long_for_the_gap_does_not_rule_out_a_shorter_one(count):
    lab = behind_a_hold()
    assert starts(lab.submit("long", count=count, min=count, limit=101)) == []
    assert starts(lab.submit("longer", count=count, min=count, limit=500)) == []
    assert len(starts(lab.submit("short", count=count, min=count, limit=100))) == count


def test_a_gang_with_too_few_seats_does_not_rule_out_a_smaller_gang_or_smaller_tasks():
    lab = behind_a_hold()
    assert starts(lab.submit("three", cpu=1.25, count=3, min=3, limit=50)) == []
    assert len(starts(lab.submit("two", cpu=1.25, count=2, min=2, limit=50))) == 2
    assert len(starts(lab.submit("light", cpu=0.25, count=6, min=6, limit=50))) == 6


def test_a_job_whose_own_tasks_kept_it_off_every_node_gets_a_hold_once_they_end():
    lab = Lab(nodes={"n": {"cpu": 4}})
    lab.submit("spread", cpu=2, count=2, group={"one_per_node": True})
    lab.submit("other", cpu=2)
    lab.submit("urgent", cpu=2, priority=1, may_preempt=False)
    assert starts(lab.end("spread", at=10)) == [("urgent", "main-0")]
    assert [hold.job for hold in lab.engine.holds()] == ["spread"]
