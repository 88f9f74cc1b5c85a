import getpass
import json

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from rota.client import Client, GroupRequest, JobRequest, TokenRequest
from tests.support.server import Server
from tests.support.waiting import until
from tests.yunikorn_api.documented import EVENT, LISTS, Caller, P, check

CONFIG = """\
grace: 10m
placement:
  - {rule: user, parent: people, create: true, users: [ann]}
  - {rule: provided}
queues:
  people: {template: {max: {cpu: 1}, max_jobs: 2}}
  lab:
    max: {cpu: 4, gpu: 2}
    limits: [{users: ["*"], max: {cpu: 8}, max_jobs: 5}]
    queues:
      spark: {guaranteed: {cpu: 1, memory: 1Gi}, preempt_after: 0, priority_offset: 5, enforce_max_after: 90m}
"""
QUEUE = f"{P}/queue/root.lab.spark"
FOREVER = ("sleep", "600")


@pytest.fixture(scope="module")
def server():
    with Server() as server:
        yield server.start("--resources", "cpu=4,memory=8Gi,gpu=2", config=CONFIG, listen=True)


@pytest.fixture
def client(server):
    yield Client(home=server.home.folder)
    server.cancel_live_jobs()


@pytest.fixture
def get(server, client):
    return Caller(server.url, client.create_token(TokenRequest(user="dashboard")).secret)


def submit(client, *groups, **options):
    return client.submit(JobRequest(tasks=groups, queue="lab.spark", **options)).id


def hog(client, command=FOREVER, **options):
    job = submit(client, GroupRequest(command=command, resources={"cpu": "1", "gpu": "2"}), **options)
    assert client.wait(job, until="started").state == "running"
    return job


def test_an_originator_is_followed_from_its_request_to_its_allocation_and_its_end(client, get):
    blocker = hog(client)
    driver = GroupRequest(name="driver", command=FOREVER, originator=True, resources={"cpu": "500m", "memory": "1Gi"})
    executors = GroupRequest(name="executor", command=FOREVER, count=2, resources={"gpu": "1"})
    job = submit(client, driver, executors, gang=True)

    waiting = get(f"{P}/application/{job}")
    assert waiting["applicationState"] == "Accepted"
    assert [request.get("originator") for request in waiting["requests"]] == [True, None, None]
    assert waiting["pendingResource"] == {"vcore": 2500, "memory": 2**30, "nvidia.com/gpu": 2}
    assert waiting["requests"][0]["allocationLog"][0]["message"] == client.why(job, forecast=False).message
    assert get(f"{QUEUE}/applications/active?status=accepted")[0]["applicationID"] == job
    key = waiting["requests"][0]["allocationKey"]

    client.cancel(blocker)
    client.wait(job, until="started")
    running = get(f"{QUEUE}/application/{job}")
    (originator,) = [allocation for allocation in running["allocations"] if allocation.get("originator")]
    (node,) = get(f"{P}/nodes")
    assert originator == {
        "allocationKey": key,
        "applicationId": job,
        "nodeId": node["nodeID"],
        "resource": {"vcore": 500, "memory": 2**30},
        "priority": "0",
        "taskGroupName": "driver",
        "originator": True,
        "requestTime": running["submissionTime"],
        "allocationTime": running["startTime"] * 10**6,
        "allocationDelay": running["startTime"] * 10**6 - running["submissionTime"],
    }
    assert originator in get(f"{P}/node/{node['nodeID']}")["allocations"]
    assert (running["usedResource"], "requests" in running) == (waiting["pendingResource"], False)

    client.cancel(job)
    client.wait(job)
    ended = get(f"{P}/applications/completed")[-1]
    assert [step["applicationState"] for step in ended["stateLog"]] == ["Accepted", "Running", "Completed"]
    assert (ended["maxUsedResource"], "allocations" in ended) == (running["usedResource"], False)


def test_every_reply_of_an_idle_and_of_a_busy_cluster_has_the_documented_fields(client, get):
    idle = {path: get(path) for path in LISTS}
    assert idle[f"{P}/applications/active"] == idle[f"{P}/usage/users"] == []
    client.wait(submit(client, GroupRequest(command=("false",))))
    running, waiting = hog(client), submit(client, GroupRequest(command=FOREVER, resources={"cpu": "4"}), priority=-1)
    busy = {path: get(path) for path in LISTS}

    assert busy["/scheduler/healthcheck"]["Healthy"]
    assert busy[f"{P}/applications/completed"][-1]["applicationState"] == "Failed"
    assert busy["/partitions"][0]["capacity"]["utilization"] == {"vcore": 25, "nvidia.com/gpu": 100}
    (node,) = busy[f"{P}/nodes"]
    assert node["available"] == {"vcore": 3000, "memory": 8 * 2**30, "nvidia.com/gpu": 0}
    assert (node["isReserved"], node["reservations"]) == (True, [f"{waiting}/main-0"])
    assert get(f"{P}/application/{waiting}")["reservations"] == node["reservations"]
    by_type = {each["type"]: each["utilization"] for each in busy["/scheduler/node-utilizations"][0]["utilizations"]}
    assert by_type["vcore"][2] == {"bucketName": "20-30%", "numOfNodes": 1, "nodeNames": [node["nodeID"]]}

    queue = get(QUEUE)
    assert queue["headroom"] == node["available"]
    assert (queue["currentPriority"], queue["runningApps"], queue["quotaPreemptionDelay"]) == (4, 1, "1h30m0s")
    assert "children" not in get(f"{P}/queue/root.lab")
    assert get(f"{P}/queue/root.lab?subtree")["children"] == [queue]

    (lab,) = get(f"{P}/usage/user/{getpass.getuser()}")["queues"]["children"]
    assert (lab["runningApplications"], lab["maxResources"]) == ([running], {"vcore": 8000})
    assert get(f"{P}/usage/group/{busy[f'{P}/usage/groups'][0]['groupName']}")["applications"] == [running]
    assert busy[f"{P}/placementrules"][0]["parentRule"]["parameters"]["queue"].endswith("people")


def test_an_evicted_task_is_preempted_until_it_has_stopped(server, client, get, request):
    request.addfinalizer(lambda: server.write("go", ""))
    script = f"trap '' TERM; echo ready; until test -e {server.folder}/go; do sleep 0.05; done"
    victim = hog(client, ("sh", "-c", script), priority=-1)
    next(client.logs(victim, follow=True))
    claimant = submit(client, GroupRequest(command=FOREVER, resources={"gpu": "1"}))
    until(lambda: get(f"{P}/application/{victim}")["allocations"][0].get("preempted"))
    assert get(QUEUE)["preemptingResource"] == {"vcore": 1000, "nvidia.com/gpu": 2}
    assert get("/scheduler/healthcheck")["Healthy"]
    server.write("go", "")
    assert client.wait(claimant, until="started").state == "running"


def test_events_are_counted_through_in_batches_and_streamed(client, get):
    start = get("/events/batch")["HighestID"] + 1
    with get.ask("/events/stream", stream=True) as stream:
        lines = map(json.loads, filter(None, stream.iter_lines()))
        assert next(lines) == {"InstanceUUID": get("/events/batch")["InstanceUUID"]}
        job = hog(client)
        streamed = next(lines)
    check(streamed, EVENT, "stream")
    assert get(f"/events/batch?start={start}&count=1")["EventRecords"] == [streamed]
    (started,) = get(f"/events/batch?start={start + 1}")["EventRecords"]
    assert (started["objectID"], started["eventChangeDetail"], started["referenceID"]) == (job, 200, f"{job}/main-0")


def test_the_configuration_and_the_metrics(client, get):
    hog(client)
    text, data = get.ask("/config").text, get.ask("/config", headers={"Accept": "application/json"}).json()
    assert yaml.safe_load(text) == data == yaml.safe_load(client.config())
    families = {family.name: family for family in text_string_to_metric_families(get.ask("/metrics").text)}
    labels = {"queue": "root.lab", "resource": "vcore", "state": "allocated"}
    assert [sample.value for sample in families["yunikorn_queue_resource"].samples if sample.labels == labels] == [1000]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (b"partitions:\n- name: default\n  queues:\n  - name: root\n    submitacl: '*'\n", ""),
        (b"partitions:\n- name: default\n  queues:\n  - name: root\n    submitACL: '*'\n", "submitACL"),
        (b"partitions: [", "queues.yaml"),
        (b"\xe9\xe9\xe9", "Unicode"),
    ],
)
def test_validate_conf_always_answers_200(get, body, reason):
    reply = get("/validate-conf", body)
    assert reply["allowed"] == (not reason)
    assert reason in reply["reason"]


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [
        ("/partition/other/nodes", 404, "Partition not found"),
        (f"{P}/queue/root.none/applications", 404, "Queue not found"),
        (f"{P}/application/99999999999999999999999", 404, "Application not found"),
        (f"{P}/application/%FF%00", 404, "Application not found"),
        (f"{P}/application/%7Bid%7D", 404, "Application not found"),
        (f"{P}/node/none", 404, "Node not found"),
        (f"{P}/usage/user/none", 404, "User not found"),
        (f"{P}/usage/group/none", 404, "Group not found"),
        (f"{P}/queue/root..a!", 400, "queue name"),
        (f"{P}/usage/user/a!", 400, "user name"),
        (f"{P}/applications/asleep", 400, "active, rejected, completed"),
        (f"{QUEUE}/applications/completed", 400, "active"),
        (f"{P}/applications/active?status=asleep", 400, "running"),
        ("/events/batch?count=0", 400, "count"),
        ("/events/batch?start=-1", 400, "start"),
    ],
)
def test_errors_have_yunikorn_s_form(get, path, status, message):
    reply = get(path, status=status)
    assert (reply["status_code"], reply["description"]) == (status, reply["message"])
    assert message in reply["message"]


@pytest.mark.parametrize("token", [None, "wrong"])
def test_every_route_needs_a_token(server, token):
    stranger = Caller(server.url, token)
    for path in [*LISTS, QUEUE, "/config", "/metrics", "/events/stream"]:
        assert stranger(path, status=401)["status_code"] == 401
    assert stranger("/validate-conf", b"partitions: []", status=401)["status_code"] == 401
