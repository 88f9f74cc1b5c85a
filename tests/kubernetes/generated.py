"""Random placement problems: a node, some pods already in the cluster, and a pod that is pinned to that node.

Every selector names its own case, so that no case bears on another and the order of scheduling does not matter.
"""

from random import Random

from tests.kubernetes import manifests
from tests.kubernetes.kubelet import INERT
from tests.kubernetes.manifests import HOST, ZONE

ZONES = ("east", "west", "north")
EFFECTS = ("NoSchedule", "NoExecute", "PreferNoSchedule")


def commons():
    """Large nodes for the pods that are near a case's node but not on it."""
    return [manifests.node(zone, 10_000, {ZONE: zone}, {"pods": "10000", "memory": "100Ti"}) for zone in ZONES]


class Case:
    def __init__(self, number, namespaces):
        self.name, self._random, self._namespaces = f"case-{number}", Random(number), namespaces
        self.node = self._node()
        self.storage, self.residents, self._spec = [], [], {}
        rules = (
            self._resources,
            self._node_affinity,
            self._taints,
            self._ports,
            self._pod_affinity,
            self._pod_anti_affinity,
            self._others_anti_affinity,
            self._spread,
            self._volume,
        )
        self._labels = self._pod_labels()
        for rule in self._random.sample(rules, self._pick(1, 1, 2, 3)):
            rule()

    def probe(self, scheduler):
        spec = self._spec | {"nodeSelector": {HOST: self.name}, "schedulerName": scheduler}
        return manifests.pod(self.name, self._namespaces[0], "100m", labels=self._labels | {"probe": "yes"}, **spec)

    def _pick(self, *choices):
        return self._random.choice(choices)

    def _some(self, make, least=1, most=2):
        return [make() for _ in range(self._random.randint(least, most))]

    def _maybe(self, **fields):
        return {key: value for key, value in fields.items() if self._random.random() < 0.5}

    def _node(self):
        labels = self._maybe(disk=self._pick("ssd", "hdd"), cores=self._pick("4", "16", "many"))
        labels |= {ZONE: self._pick(*ZONES)} if self._random.random() < 0.85 else {}
        return manifests.node(self.name, 4, labels, {"memory": "8Gi"} | self._maybe(**{"nvidia.com/gpu": "2"}))

    def _pod_labels(self):
        return {"case": self.name, "app": self._pick("db", "web"), INERT: "yes"} | self._maybe(
            tier=self._pick("1", "2")
        )

    def _resident(self, where=None, **spec):
        name, namespace = f"{self.name}-{len(self.residents)}", self._pick(*self._namespaces, self._namespaces[0])
        spec |= {
            "nodeName": where or self._pick(self.name, self.name, *ZONES),
            "schedulerName": self._pick("rota", "other"),
        }
        self.residents.append(manifests.pod(name, namespace, "100m", labels=self._pod_labels(), **spec))

    def _container(self, **fields):
        requests = self._maybe(
            cpu=self._pick("500m", "1", "1.5", "2", "3"), memory=self._pick("1Gi", "2G", "3Gi", "5Gi")
        )
        requests |= {"nvidia.com/gpu": self._pick("1", "2")} if self._random.random() < 0.12 else {}
        return manifests.container(f"c{self._random.getrandbits(40)}", requests, **fields)

    def _demands(self):
        initial = self._some(lambda: self._container(**self._maybe(restartPolicy="Always")), 0, 3)
        spec = {"containers": self._some(self._container), "initContainers": initial}
        if self._random.random() < 0.2:
            whole = {"requests": {"cpu": self._pick("2", "4", "5")} | self._maybe(memory=self._pick("4Gi", "9Gi"))}
            spec = {"containers": [manifests.container(requests={"cpu": "1"})], "resources": whole}
        return spec | ({"runtimeClassName": "heavy"} if self._random.random() < 0.3 else {})

    def _resources(self):
        self._spec |= self._demands()
        if self._random.random() < 0.5:
            self._resident(self.name, containers=[self._container()])
            self.node["status"]["allocatable"]["pods"] = self._pick("1", "2", "110")

    def _node_requirement(self):
        return self._pick(
            {"key": "disk", "operator": self._pick("In", "NotIn"), "values": [self._pick("ssd", "hdd")]},
            {"key": ZONE, "operator": self._pick("In", "NotIn"), "values": self._random.sample(ZONES, 2)},
            {"key": self._pick("disk", "cores"), "operator": self._pick("Exists", "DoesNotExist")},
            {"key": "cores", "operator": self._pick("Gt", "Lt"), "values": [self._pick("4", "8", "16")]},
        )

    def _node_affinity(self):
        def term():
            by_name = {
                "key": "metadata.name",
                "operator": self._pick("In", "NotIn"),
                "values": [self._pick(self.name, "east")],
            }
            by_labels = {"matchExpressions": self._some(self._node_requirement)}
            return self._pick(by_labels, by_labels, by_labels, {"matchFields": [by_name]}, {})

        self._affinity(nodeAffinity={"nodeSelectorTerms": self._some(term)})

    def _taints(self):
        def toleration():
            key = self._pick("gpu", "spot", "node.kubernetes.io/unschedulable")
            forms = [
                {"key": key, "value": self._pick("", "yes")},
                {"key": key, "operator": "Exists"},
                {"operator": "Exists"},
            ]
            return self._pick(*forms) | self._maybe(effect=self._pick(*EFFECTS))

        keys = self._pick([], ["gpu"], ["spot"], ["gpu", "spot"])
        taints = [{"key": key, "effect": self._pick(*EFFECTS)} | self._maybe(value="yes") for key in keys]
        self.node["spec"] = {"taints": taints, "unschedulable": self._random.random() < 0.3}
        self._spec["tolerations"] = self._some(toleration, 0, 3)

    def _ports(self):
        def listening():
            port = {
                "containerPort": 80,
                "hostPort": self._pick(80, 80, 80, 81),
                "protocol": self._pick("TCP", "TCP", "UDP"),
            }
            ports = [port | self._maybe(hostIP=self._pick("0.0.0.0", "10.0.0.1", "10.0.0.2"))]
            if self._random.random() < 0.75:
                return {"containers": [manifests.container(ports=ports)]}
            return {
                "initContainers": [manifests.container("first", ports=ports, **self._maybe(restartPolicy="Always"))]
            }

        self._resident(self.name, **listening())
        self._spec |= listening()

    def _selector(self):
        expression = self._pick(
            {"key": "app", "operator": self._pick("In", "NotIn"), "values": [self._pick("db", "web")]},
            {"key": "tier", "operator": self._pick("Exists", "DoesNotExist")},
        )
        return {"matchLabels": {"case": self.name}} | self._maybe(matchExpressions=[expression])

    def _term(self):
        scopes = [{}, {}, {"namespaces": [self._namespaces[1]]}, {"namespaceSelector": {}}]
        scopes.append({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self._namespaces[1]}}})
        term = {"topologyKey": self._pick(HOST, ZONE), "labelSelector": self._selector()} | self._pick(*scopes)
        if "matchExpressions" not in term["labelSelector"]:
            term |= self._pick({}, {}, {"matchLabelKeys": ["app"]}, {"mismatchLabelKeys": ["app"]})
        return term

    def _affinity(self, **terms):
        self._spec["affinity"] = self._spec.get("affinity", {}) | manifests.required(**terms)

    def _pod_affinity(self):
        self._some(self._resident, 0, 2)
        self._affinity(podAffinity=self._some(self._term))

    def _pod_anti_affinity(self):
        self._some(self._resident)
        self._affinity(podAntiAffinity=self._some(self._term))

    def _others_anti_affinity(self):
        self._resident(affinity=manifests.required(podAntiAffinity=self._some(self._term)))

    def _spread(self):
        def constraint(key):
            policies = {"nodeAffinityPolicy": self._pick("Ignore", "Ignore", "Honor")} | self._maybe(
                nodeTaintsPolicy="Honor"
            )
            when = self._pick(
                {"whenUnsatisfiable": "ScheduleAnyway"},
                *[{"whenUnsatisfiable": "DoNotSchedule"} | self._maybe(minDomains=self._pick(1, 2, 4))] * 4,
            )
            selector = self._selector()
            own = {} if "matchExpressions" in selector else self._maybe(matchLabelKeys=["app"])
            return (
                {"topologyKey": key, "maxSkew": self._pick(1, 1, 2), "labelSelector": selector} | policies | when | own
            )

        self._some(self._resident, 1, 4)
        self._spec["topologySpreadConstraints"] = [constraint(key) for key in self._pick([ZONE], [HOST], [ZONE, HOST])]

    def _volume(self):
        modes, size = {"accessModes": ["ReadWriteOnce"]}, {"storage": "1Gi"}
        reach = {
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [self._node_requirement()]}]}}
        }
        spec = modes | {"capacity": size, "nfs": {"server": "nfs", "path": "/"}} | self._maybe(**reach)
        labels = self._maybe(**{ZONE: self._pick(*ZONES, "east__west")})
        claim = modes | {"resources": {"requests": size}, "volumeName": self.name}
        self.storage += [
            manifests.manifest("v1", "PersistentVolume", self.name, labels=labels, spec=spec),
            manifests.manifest("v1", "PersistentVolumeClaim", self.name, self._namespaces[0], spec=claim),
        ]
        name = self._pick(*[self.name] * 7, "missing")
        self._spec["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
