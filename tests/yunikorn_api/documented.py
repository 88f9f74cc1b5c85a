"""YuniKorn's documented replies, and a caller that holds every reply to them."""

import re

from tests.support.raw import ask

P = "/partition/default"
NANOS = range(10**18, 10**19)
MILLIS = range(10**12, 10**13)
RESOURCES, TEXTS = {str: int}, {str: str}
STATES = {"New", "Accepted", "Running", "Completing", "Completed", "Failing", "Failed", "Rejected", "Resuming"}
DIGITS = re.compile(r"-?\d+")
GO_DURATION = re.compile(r"(\d+h)?(\d+m)?[\d.]+s")


class Fields:
    """The fields in `always` are always there. The others are left out when zero, false or empty."""

    def __init__(self, always=None, **others):
        self.always, self.others = always or {}, others


def check(value, shape, where):
    if isinstance(shape, Fields):
        assert value.keys() >= shape.always.keys(), where
        assert value.keys() <= shape.always.keys() | shape.others.keys(), where
        assert [name for name in value.keys() - shape.always.keys() if not value[name]] == [], where
        for name, member in value.items():
            check(member, (shape.always | shape.others)[name], f"{where}.{name}")
    elif isinstance(shape, list | dict):
        assert type(value) is type(shape), where
        for member in value if isinstance(shape, list) else value.values():
            check(member, shape[0] if isinstance(shape, list) else shape[str], f"{where}[]")
    elif isinstance(shape, re.Pattern):
        assert shape.fullmatch(value), where
    elif isinstance(shape, set | range):
        assert type(value) in (int, str), where
        assert value in shape, where
    else:
        assert type(value) is shape, where


_TASK = {"allocationTags": TEXTS, "resource": RESOURCES, "priority": DIGITS}
_OWN_TASK = _TASK | {"requestTime": NANOS, "applicationId": str, "placeholder": bool, "taskGroupName": str}
ALLOCATION = Fields(
    {"allocationKey": str}, **_OWN_TASK, allocationTime=NANOS, allocationDelay=int, nodeId=str, placeholderUsed=bool,
    preempted=bool, originator=bool,
)  # fmt: skip
REQUEST = Fields(
    {"allocationKey": str}, **_OWN_TASK, requiredNodeId=str, triggeredPreemption=bool, originator=bool,
    allocationLog=[Fields(message=str, lastOccurrence=NANOS, count=int)], schedulingAttempted=bool,
    triggeredScaleUp=bool,
)  # fmt: skip
_HISTORY = Fields(**{name: {str: RESOURCES} for name in ["resourceUsage", "preemptedResource", "placeholderResource"]})
APPLICATION = Fields(
    {"applicationID": str, "partition": str, "queueName": str, "resourceHistory": _HISTORY},
    usedResource=RESOURCES, maxUsedResource=RESOURCES, pendingResource=RESOURCES, submissionTime=NANOS,
    finishedTime=NANOS, requests=[REQUEST], allocations=[ALLOCATION], applicationState=STATES, user=str, groups=[str],
    rejectedMessage=str, stateLog=[Fields(time=NANOS, applicationState=STATES)], hasReserved=bool, reservations=[str],
    placeholderData=[Fields(taskGroupName=str, count=int, minResource=RESOURCES, replaced=int, timedout=int)],
    maxRequestPriority=int, startTime=MILLIS, backoffDeadline=str,
)  # fmt: skip
NODE = Fields(
    {"nodeID": str, "schedulable": bool, "isReserved": bool},
    hostName=str, rackName=str, attributes=TEXTS, capacity=RESOURCES, allocated=RESOURCES, occupied=RESOURCES,
    available=RESOURCES, utilized=RESOURCES, allocations=[ALLOCATION], reservations=[str],
    foreignAllocations=[Fields({"allocationKey": str}, **_TASK, allocationTime=NANOS, nodeId=str, preemptable=bool)],
)  # fmt: skip
_FLAGS = ["isLeaf", "isManaged", "prioritySorting", "preemptionEnabled", "isPreemptionFence", "isPriorityFence"]
QUEUE = Fields(
    {"queuename": str, "partition": str, "currentPriority": int, **dict.fromkeys(_FLAGS, bool)},
    status={"Active", "Draining", "Stopped"}, pendingResource=RESOURCES, maxResource=RESOURCES,
    guaranteedResource=RESOURCES, allocatedResource=RESOURCES, preemptingResource=RESOURCES, headroom=RESOURCES,
    properties=TEXTS, parent=str, childNames=[str], absUsedCapacity=RESOURCES, maxRunningApps=int, runningApps=int,
    template=Fields(maxApplications=int, maxResource=RESOURCES, guaranteedResource=RESOURCES, properties=TEXTS),
    allocatingAcceptedApps=[str], sortingPolicy={"fifo", "fair"}, preemptionDelay=GO_DURATION,
    quotaPreemptionDelay=GO_DURATION, priorityOffset=int,
)  # fmt: skip
QUEUE.others["children"] = [QUEUE]
PARTITION = Fields(
    {
        "clusterId": str, "name": str, "preemptionEnabled": bool, "quotaPreemptionEnabled": bool,
        "capacity": Fields(capacity=RESOURCES, usedCapacity=RESOURCES, utilization=RESOURCES),
        "nodeSortingPolicy": Fields(type={"fair", "binpacking"}, resourceWeights={str: float}),
    },
    totalNodes=int, applications={str: int}, totalContainers=int, state=str, lastStateTransitionTime=NANOS,
)  # fmt: skip
_TREE = Fields(
    {"queuePath": str}, resourceUsage=RESOURCES, runningApplications=[str], maxResources=RESOURCES, maxApplications=int
)
_TREE.others["children"] = [_TREE]
USER = Fields({"userName": str}, groups=TEXTS, queues=_TREE)
GROUP = Fields({"groupName": str}, applications=[str], queues=_TREE)
_FILTER = Fields({"type": {"allow", "deny"}}, userList=[str], groupList=[str], userExp=str, groupExp=str)
RULE = Fields({"name": str}, parameters=TEXTS, filter=_FILTER)
RULE.others["parentRule"] = RULE
_BUCKETS = Fields(type=str, utilization=[Fields(bucketName=str, numOfNodes=int, nodeNames=[str])])
_CHECK = Fields({"Name": str, "Succeeded": bool, "Description": str, "DiagnosisMessage": str})
EVENT = Fields(
    type=int, objectID=str, message=str, timestampNano=NANOS, eventChangeType=int, eventChangeDetail=int,
    referenceID=str,
)  # fmt: skip
ERROR = Fields({"status_code": int, "message": str, "description": str})

REPLIES = {
    "/clusters": [Fields({"startTime": NANOS, "rmBuildInformation": [TEXTS], "partition": str, "clusterName": str})],
    "/partitions": [PARTITION],
    f"{P}/(queues|queue/[^/]+)": QUEUE,
    f"{P}(/queue/[^/]+)?/applications(/\\w+)?": [APPLICATION],
    f"{P}(/queue/[^/]+)?/application/[^/]+": APPLICATION,
    f"{P}/nodes": [NODE],
    f"{P}/node/[^/]+": NODE,
    f"{P}/usage/users": [USER],
    f"{P}/usage/user/[^/]+": USER,
    f"{P}/usage/groups": [GROUP],
    f"{P}/usage/group/[^/]+": GROUP,
    f"{P}/placementrules": [RULE],
    "/history/apps": [Fields({"timestamp": NANOS, "totalApplications": DIGITS})],
    "/history/containers": [Fields({"timestamp": NANOS, "totalContainers": DIGITS})],
    "/scheduler/node-utilizations": [Fields({"clusterId": str, "partition": str}, utilizations=[_BUCKETS])],
    "/scheduler/healthcheck": Fields({"Healthy": bool, "HealthChecks": [_CHECK]}),
    "/validate-conf": Fields({"allowed": bool, "reason": str}),
    "/events/batch": Fields({"InstanceUUID": str, "LowestID": int, "HighestID": int, "EventRecords": [EVENT]}),
}
LISTS = [
    "/clusters", "/partitions", f"{P}/queues", f"{P}/applications/active", f"{P}/applications/rejected",
    f"{P}/applications/completed", f"{P}/nodes", f"{P}/usage/users", f"{P}/usage/groups", f"{P}/placementrules",
    "/history/apps", "/history/containers", "/scheduler/node-utilizations", "/scheduler/healthcheck", "/events/batch",
]  # fmt: skip


class Caller:
    def __init__(self, url, token):
        self.url, self.token = url, token

    def __call__(self, path, body=None, status=200):
        response = self.ask(path, body)
        reply = response.json()
        assert response.status_code == status, reply
        route = path.partition("?")[0]
        check(reply, ERROR if status != 200 else next(s for r, s in REPLIES.items() if re.fullmatch(r, route)), path)
        return reply

    def ask(self, path, body=None, **options):
        """The reply as it comes, unchecked."""
        return ask(self.url, "GET" if body is None else "POST", f"/ws/v1{path}", self.token, data=body, **options)
