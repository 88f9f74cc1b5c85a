"""The dashboard against what a real server exports."""

import json
import re
from collections import defaultdict

from prometheus_client.parser import text_string_to_metric_families

from rota import Client
from rota.model.wire.admin import TokenRequest
from tests.support.needs import REPOSITORY
from tests.support.raw import ask
from tests.support.waiting import until

CONFIG = "queues: {default: {guaranteed: {cpu: 1}, max: {cpu: 2}}}"
SELECTOR = re.compile(r"\b(rota_\w+)(?:\{([^}]*)\})?")


def test_every_metric_and_label_that_the_dashboard_names_is_exported(serve):
    server = serve("--resources", "cpu=1", config=CONFIG, listen=True)
    client = Client(home=server.home.folder)
    server.submit("--tasks", "2", "--", "sleep", "600")
    until(lambda: client.status().running_jobs)
    reply = ask(server.url, "GET", "/metrics", client.create_token(TokenRequest()).secret)
    families = text_string_to_metric_families(reply.text)
    exported = defaultdict(lambda: {"instance"})  # Prometheus adds that label.
    for sample in (sample for family in families for sample in family.samples):
        exported[sample.name] |= set(sample.labels)

    dashboard = json.loads((REPOSITORY / "deploy/grafana/rota.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    queries += [variable["query"] for variable in dashboard["templating"]["list"] if variable["type"] == "query"]
    for query in queries:
        selectors = SELECTOR.findall(query)
        assert selectors, query
        for metric, filters in selectors:
            assert metric in exported, query
            assert {*re.findall(r"(\w+)[!=]", filters), *re.findall(r"by \((\w+)\)", query)} <= exported[metric], query
