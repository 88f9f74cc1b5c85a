"""A YuniKorn partition as a configuration."""

from msgspec.structs import replace

from rota.formats.errors import InputError, quote
from rota.formats.fields import Field
from rota.formats.foreign_queues import NOBODY, actions_for, fit_quotas, without_server_admins
from rota.formats.ledger import Ledger
from rota.formats.yunikorn import checks, syntax
from rota.formats.yunikorn.placement import read_rule
from rota.formats.yunikorn.queues import QueueReader
from rota.model.config import DEFAULT_QUEUE, Config, PlacementRule, QueueConfig
from rota.model.units import CPU, MEMORY

_UNREAD = {
    "checksum": None,
    "usergroupresolver": "not carried over: groups come from the Unix account, or on Kubernetes from the pod",
    "application.unschedasks.*": "not carried over: it only saves YuniKorn's time, and changes no decision",
}


def import_yunikorn(document: Field, ledger: Ledger) -> Config:
    syntax.check_keys(document)
    ledger.watch(document, _UNREAD)
    partition = _default_partition(document, ledger)
    preemption, policy = partition["preemption"], partition["nodesortpolicy"]
    reclaims = syntax.flag(ledger.take(preemption["enabled"]), default=True)
    root = _root(partition, QueueReader(ledger, syntax.flag(ledger.take(preemption["quotapreemptionenabled"]))))
    node_order = policy["type"].choice(["fair", "binpacking"]) if ledger.text(policy["type"]) else "fair"
    weights = ledger.take(policy["resourceweights"]).by_resource()
    config = Config(
        actions=actions_for(reclaims),
        priority_scope="cluster",
        node_order="pack" if node_order == "binpacking" else "spread",
        node_weights={name: weight.number() for name, weight in weights.items()} or {CPU: 1, MEMORY: 1},
        protect_guarantee=True,
        placement=_placement(partition["placementrules"], root, ledger),
        root=root,
    )
    try:
        checks.check(document)
    except InputError as error:
        ledger.remark(document, f"imported as it stands, though YuniKorn refuses line {error.line}: {error.cause}")
    return config


def _default_partition(document: Field, ledger: Ledger) -> Field:
    partitions = syntax.partitions(document)
    if not partitions:
        raise document["partitions"].error("has no partition")
    chosen = partitions.get(syntax.DEFAULT_PARTITION) or next(iter(partitions.values()))
    ledger.take(chosen["name"])
    if syntax.DEFAULT_PARTITION not in partitions:
        ledger.remark(chosen["name"], "there is no partition 'default', so this one is imported")
    for name, partition in partitions.items():
        if partition is not chosen:
            how = "one rota schedules one cluster; import it from a file of its own"
            ledger.differs(partition, f"the partition {quote(name)} is not carried over: {how}")
    return chosen


def _root(partition: Field, reader: QueueReader) -> QueueConfig:
    field, ledger = syntax.root_of(partition), reader.ledger
    root = reader.queue(field)
    if checks.root_limits(partition).path == partition["limits"].path:
        root = replace(root, limits=reader.limits(partition["limits"]))
    ledger.take(partition["limits"])
    # With no list at all, YuniKorn admits nobody and rota everybody.
    root = without_server_admins(replace(root, submit=root.submit or NOBODY), field["adminacl"], ledger)
    places = dict(syntax.subtree(field))
    if any(queue["resources"]["guaranteed"].value for queue in places.values()) and any(
        queue["properties"]["priority.offset"].given for queue in places.values()
    ):
        ledger.remark(field, "rota serves a queue under its guarantee before one with a higher `priority.offset`")
    return fit_quotas(root, places, ledger)


def _placement(field: Field, root: QueueConfig, ledger: Ledger) -> tuple[PlacementRule, ...]:
    rules = [read_rule(rule, ledger) for rule in field.elements()] or [PlacementRule(rule="provided")]
    if "default" in root.queues or any(rule.create for rule in rules):
        rules.append(PlacementRule(rule="fixed", value=DEFAULT_QUEUE))  # YuniKorn implies this last rule.
    return tuple(rules)
