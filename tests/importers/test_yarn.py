"""The behaviour asserted here is that of Hadoop's pages on the two schedulers."""

import pytest

from rota.formats.errors import InputError
from rota.model.config import CalendarConfig, Quota
from tests.importers.rig import capacity_xml, imported, job, noted, public, run, running, verdicts

GIB = 1024**3 * 1000
FAIR = "configs/yarn/fair-scheduler-conversion-reservable.xml"


def capacity(**settings):
    keys = {f"root.{key.replace('__', '.')}": value for key, value in settings.items()}
    return capacity_xml(
        {key if "acl_" in key or "disable" in key else key.replace("_", "-"): v for key, v in keys.items()}
    )


def fair(body):
    return f"<allocations>{body}</allocations>"


def test_busy_queues_get_their_capacities():
    names = [f"sls_queue_{number}" for number in (1, 2, 3)]
    jobs = [job(f"{name}-{user}", 20, queue=name, user=user) for name in names for user in ("ann", "bob")]
    outcome = run(public("configs/yarn/capacity-scheduler-sls.xml"), {"cpu": 20}, *jobs)
    assert running(outcome, *(f"{name}-*" for name in names)) == [5, 5, 10]


def test_a_queue_grows_into_idle_room_but_one_user_stays_within_its_capacity():
    jobs = [job(user, 20, queue="sls_queue_1", user=user) for user in ("ann", "bob", "cy")]
    assert (
        running(run(public("configs/yarn/capacity-scheduler-sls.xml"), {"cpu": 20}, *jobs), "ann", "bob", "cy")
        == [5] * 3
    )


def test_a_reservable_queue_books_up_to_its_capacity():
    def booking(name, queue, count):
        stages = [{"resources": {"cpu": 1}, "count": count, "duration": "10m"}]
        return {"name": name, "queue": queue, "earliest": "10m", "deadline": "20m", "stages": stages}

    bookings = [booking("large", "target", 5), booking("fits", "target", 4), booking("plain", "default", 1)]
    outcome = run(public("configs/yarn/capacity-scheduler-reservable.xml"), {"cpu": 10}, bookings=bookings)
    assert [event["booking"] for event in outcome.find("booking_accepted")] == ["fits"]
    assert [event["reason"] for event in outcome.find("booking_rejected")] == ["no_capacity", "not_bookable"]


def test_fair_queues_share_by_weight():
    names = [f"sls_queue_{number}" for number in (1, 2, 3)]
    jobs = [job(name, 40, {"cpu": 1, "memory": "1Gi"}, queue=name) for name in names]
    outcome = run(public("configs/yarn/fair-scheduler-sls.xml"), {"cpu": 43, "memory": "43Gi"}, *jobs)
    assert running(outcome, *names) == [11, 11, 21]


def test_a_fair_queue_under_its_minimum_preempts_after_its_timeout():
    task = {"cpu": 1, "memory": "1Gi"}
    jobs = job("first", 4, task, queue="sls_queue_1"), job("late", 4, task, queue="sls_queue_2", at=10)
    outcome = run(public("configs/yarn/fair-scheduler-sls.xml"), {"cpu": 4, "memory": "4Gi"}, *jobs)
    assert (running(outcome, "late", at=11), running(outcome, "late", at=12), running(outcome, "late")) == (
        [0],
        [1],
        [1],
    )


def test_fair_rules_and_inherited_acls_place_jobs():
    assert verdicts(
        public(FAIR),
        job("own queue", user="joe"),
        job("created", user="zoe", groups=["hadoop_users"]),
        job("by root's list", user="bob", queue="root.admins.alice"),
        job("open to all", user="eve", queue="root.users.john"),
        job("stranger", user="eve", queue="root.admins.alice"),
    ) == {
        "own queue": "root.users.joe",
        "created": "root.users.zoe",
        "by root's list": "root.admins.alice",
        "open to all": "root.users.john",
        "stranger": "denied",
    }


def test_fair_maxima_and_application_limits_bind():
    jobs = job("joe", 20, user="joe"), job("alice", copies=5, user="alice", queue="root.admins.alice")
    assert running(run(public(FAIR), {"cpu": 20, "memory": "64Gi"}, *jobs), "joe", "alice-*") == [10, 2]


def test_roots_admins_do_not_become_admins_of_the_server():
    root = imported(capacity(queues="a", acl_administer_queue="*")).config.root
    assert (root.admin, root.queues["a"].admin.users) == (None, ("*",))


def test_a_childs_acl_restricts_only_once_roots_does():
    child = {"queues": "a", "a__capacity": 100, "a__acl_submit_applications": " ml"}
    jobs = job("member", queue="a", groups=["ml"]), job("other", queue="a", user="ml")
    assert verdicts(imported(capacity(**child)), *jobs)["other"] == "root.a"
    closed = imported(capacity(**child, acl_submit_applications=" ", acl_administer_queue=" "))
    assert verdicts(closed, *jobs) == {"member": "root.a", "other": "denied"}


def test_a_calendar_that_only_some_may_book_is_left_out():
    result = imported(capacity(queues="a", a__reservable="true", a__acl_submit_reservations="ann"))
    assert result.config.root.queues["a"].bookings is None
    assert noted(result, "acl_submit_reservations", "no calendar")


def test_reservation_settings_carry_over_with_the_sites():
    settings = {
        "a__reservation_agent": "x.GreedyReservationAgent",
        "a__average_capacity": 1,
        "a__reservation_window": 60000,
    }
    site = capacity_xml(
        {"reservation-system.favor-early-allocation": "false", "scheduler.monitor.enable": "true"},
        "yarn.resourcemanager.",
    )
    config = imported(capacity(queues="a", a__reservable="True", **settings), site).config
    assert config.root.queues["a"].bookings == CalendarConfig(window=60_000, average=1, placement="late")
    assert "reclaim" in config.actions


SHARES = [
    ("1w", "3w", Quota(percent_of_all=25)),
    ("1w", "60", Quota(percent_of_all=40)),
    ("50.02", "50.02", Quota(percent_of_all=50)),
    (
        "[memory=2048,vcores=2,yarn.io/gpu=1]",
        "[memory=1Gi]",
        Quota(amounts={"memory": 2 * GIB, "cpu": 2000, "gpu": 1000}),
    ),
    ("[memory=50%,vcores=1w]", "[memory=50%,vcores=3w]", Quota(percents={"memory": 50, "cpu": 25})),
]


@pytest.mark.parametrize(("a", "b", "guaranteed"), SHARES)
def test_each_form_of_capacity_gives_a_guarantee(a, b, guaranteed):
    assert (
        imported(capacity(queues="a,b", a__capacity=a, b__capacity=b)).config.root.queues["a"].guaranteed == guaranteed
    )


def test_the_user_limit_factor_multiplies_the_capacity_whatever_the_maximum():
    text = capacity(queues="a,b", a__capacity=10, a__maximum_capacity=50, a__user_limit_factor=3, b__capacity=90)
    assert running(run(imported(text), {"cpu": 100}, job("j", 100, queue="a")), "j") == [30]


@pytest.mark.parametrize(("overrides", "queue"), [("false", "root.default"), ("true", "root.p.a")])
def test_mappings_place_jobs_and_may_override_their_own_queue(overrides, queue):
    settings = {
        "root.queues": "default,p",
        "root.p.queues": "a",
        "root.p.auto-queue-creation-v2.enabled": "true",
        "queue-mappings": "u:ann:a, g:ml:p.%user",
        "queue-mappings-override.enable": overrides,
    }
    jobs = (
        job("ann", user="ann"),
        job("bob", user="bob", groups=["ml"]),
        job("eve"),
        job("own", user="ann", queue="default"),
    )
    expected = {"ann": "root.p.a", "bob": "root.p.bob", "eve": "root.default", "own": queue}
    assert verdicts(imported(capacity_xml(settings)), *jobs) == expected


def test_fair_percentages_are_of_the_cluster_at_any_depth():
    child = '<pool name="a"><maxResources>20% cpu, 20% memory</maxResources></pool>'
    text = fair(f'<queue name="p"><maxResources>50%</maxResources>{child}</queue>')
    assert running(run(imported(text), {"cpu": 100}, job("j", 100, queue="p.a")), "j") == [20]


def test_a_policy_of_only_reject_places_nothing():
    result = imported(fair('<queue name="a"/><queuePlacementPolicy><rule name="reject"/></queuePlacementPolicy>'))
    assert verdicts(result, job("j", queue="a")) == {"j": "unknown_queue"}


def test_the_last_of_a_repeated_property_counts_and_the_first_is_named():
    result = imported(capacity(queues="a").replace("</configuration>", capacity(queues="b").partition("\n")[2]))
    assert list(result.config.root.queues) == ["b"]
    assert noted(result, "file1:2", "replaces it")


ENTITIES = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 10}">' for n in range(1, 10))
REFUSED = {
    "nested entities": (f'<!DOCTYPE a [<!ENTITY e0 "x">{ENTITIES}]>{fair("&e9;")}', "can expand entities"),
    "an external entity": (f'<!DOCTYPE a [<!ENTITY e SYSTEM "other.xml">]>{fair("&e;")}', "can expand entities"),
    "an include": ('<configuration><xi:include href="acls.xml"/></configuration>', "paste its content"),
    "deep nesting": (fair("<a>" * 100 + "</a>" * 100), "nested deeper"),
    "an open element": ("\n\n<allocations>\n<queue>\n</allocations>", "file1:5: not valid XML"),
    "another document": ("<html/>", "neither the capacity scheduler's"),
    "only yarn-site.xml": (capacity_xml({}), "pass either"),
    "a decimal comma": (capacity(queues="a", a__capacity="12,5"), "file1:3: .*capacity: expected a number"),
    "too much capacity": (capacity(queues="a,b", a__capacity=60, b__capacity=60), "add up to 120%"),
    "an ACL on its own line": (fair('<queue name="a"><aclSubmitApps>\n ann\n</aclSubmitApps></queue>'), "one line"),
    "a pasted ACL": (capacity(queues="a", a__acl_submit_applications="ann\xa0ml"), "no-break space"),
    "a repeated queue": (fair('<queue name="a"/><pool name="a"/>'), "is repeated"),
}


@pytest.mark.parametrize(("text", "cause"), REFUSED.values(), ids=REFUSED)
def test_bad_xml_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        imported(text)
