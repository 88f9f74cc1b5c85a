"""A job that lacks room rules out only those that ask at least as much."""

import pytest

from rota.engine.evicting.bounds import MANY_NODES
from rota.model.decisions import Evict
from rota.model.events import NodeSeen
from rota.model.nodes import Node
from tests.engine.driving import Lab, amounts, starts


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


def test_a_gang_that_fits_no_rack_does_not_rule_out_one_that_may_span_them():
    lab = Lab("holds: 0", nodes={"other": {"memory": 1}})
    lab.tell(*(NodeSeen(Node(name=rack, resources=amounts(cpu=2), labels={"rack": rack})) for rack in "xy"))
    assert starts(lab.submit("together", count=3, min=3, same="rack")) == []
    assert len(starts(lab.submit("anywhere", count=3, min=3))) == 3


def test_under_a_max_that_a_hold_has_claimed_only_the_short_job_starts():
    lab = Lab("queues: {default: {max: {cpu: 4}}}", nodes={"n": {"cpu": 16}})
    lab.submit("running", cpu=2, limit=100)
    assert starts(lab.submit("wide", cpu=4)) == []
    assert starts(lab.submit("long", count=2, min=2, limit=101)) == []
    assert len(starts(lab.submit("short", count=2, min=2, limit=100))) == 2


def test_on_a_large_cluster_a_failed_search_leads_the_next_to_the_few_nodes_with_victims():
    lab = Lab("{holds: 0, root: {preempt_after: 0}}", nodes={f"n{number}": {"cpu": 1} for number in range(MANY_NODES)})
    lab.submit("shielded", count=MANY_NODES - 20, group={"preemptible": False})
    lab.submit("low", count=20)
    assert not any(isinstance(each, Evict) for each in lab.submit("too-big", count=21, min=21, priority=1))
    evictions = [each for each in lab.submit("fits", count=20, min=20, priority=1) if isinstance(each, Evict)]
    assert [(each.job, each.claimant) for each in evictions] == [("low", "fits")] * 20
