"""Short ways to write the objects that tests need."""

from typing import Any

Manifest = dict[str, Any]

HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
GANG = {"rota.dev/gang": "true"}


def manifest(api_version: str, kind: str, name: str, namespace: str | None = None, **fields: Any) -> Manifest:
    """`labels`, `annotations` and `ownerReferences` go in the metadata."""
    marks = {key: fields.pop(key, None) for key in ("labels", "annotations", "ownerReferences")}
    metadata = {key: value for key, value in {"name": name, "namespace": namespace, **marks}.items() if value}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def node(
    name: str, cpu: object = 4, labels: Manifest | None = None, offers: Manifest | None = None, **spec: Any
) -> Manifest:
    allocatable = {"cpu": str(cpu), "memory": "256Gi", "pods": "110"} | (offers or {})
    status = {"allocatable": allocatable, "capacity": allocatable, "conditions": [{"type": "Ready", "status": "True"}]}
    labels = {HOST: name} | (labels or {})
    return manifest("v1", "Node", name, labels=labels, spec=spec, status=status)


def container(name: str = "main", requests: Manifest | None = None, **fields: Any) -> Manifest:
    limits = {key: amount for key, amount in (requests or {}).items() if "/" in key}
    return {"name": name, "image": "none", "resources": {"requests": requests or {}, "limits": limits}, **fields}


def pod_spec(cpu: object = 1, **spec: Any) -> Manifest:
    containers = [container(requests={"cpu": str(cpu)})]
    return {"schedulerName": "rota", "restartPolicy": "Never", "containers": containers, **spec}


def pod(name: str, namespace: str, cpu: object = 1, **fields: Any) -> Manifest:
    marks = {key: fields.pop(key, None) for key in ("labels", "annotations", "ownerReferences")}
    return manifest("v1", "Pod", name, namespace, spec=pod_spec(cpu, **fields), **marks)


def batch_job(
    name: str, namespace: str, pods: int, cpu: object = 1, annotations: Manifest | None = None, **fields: Any
) -> Manifest:
    template = {"metadata": fields.pop("pod_metadata", {}), "spec": pod_spec(cpu, **fields)}
    spec = {"parallelism": pods, "completions": pods, "template": template}
    return manifest("batch/v1", "Job", name, namespace, annotations=annotations, spec=spec)


def near(key: str, **labels: str) -> Manifest:
    """A pod affinity term."""
    return {"topologyKey": key, "labelSelector": {"matchLabels": labels}}


def required(**terms: Any) -> Manifest:
    """An affinity, such as `required(podAntiAffinity=[near(...)])`."""
    return {kind: {"requiredDuringSchedulingIgnoredDuringExecution": value} for kind, value in terms.items()}
