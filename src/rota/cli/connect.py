"""Which cluster a command talks to."""

import os
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, NamedTuple

import click

from rota.cli.cluster import Cluster
from rota.cli.output import say
from rota.client import Client, Unreachable


class Target(NamedTuple):
    """The options that choose a cluster."""

    kubernetes: bool = False
    kubeconfig: Path | None = None
    namespace: str | None = None

    def is_kubernetes(self, image: str | None) -> bool:
        by_default = os.environ.get("ROTA_KUBERNETES", "0") not in ("", "0") and not os.environ.get("ROTA_SERVER")
        return bool(any(self) or image or by_default)

    def connect(self, *, start: bool = False, image: str | None = None) -> Cluster:
        """With `start`, a private server is started if none runs, so check the command's input first."""
        if not self.is_kubernetes(image):
            return connect(start=start)
        from rota.cli.kubernetes import connect as connect_to_kubernetes

        return connect_to_kubernetes(self.kubeconfig, self.namespace, image)


def connect(*, start: bool = False) -> Client:
    """The server that the environment names, for the commands that the Kubernetes API cannot answer."""
    client = Client(on_outage=_announce)
    if start and client.start():
        say("Started a private rota server. `rota stop` stops it.", color="bright_black")
    return client


def target_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options that choose a cluster, as its argument `target`."""

    @click.option("--kubernetes", is_flag=True, help="Use the Kubernetes cluster of your kubeconfig.")
    @click.option("--kubeconfig", type=click.Path(path_type=Path), metavar="FILE", help="Likewise, with this file.")
    @click.option("-n", "--namespace", metavar="NAME", help="Likewise, in this namespace.")
    @wraps(command)
    def with_target(*, kubernetes: bool, kubeconfig: Path | None, namespace: str | None, **options: Any) -> None:
        command(target=Target(kubernetes, kubeconfig, namespace), **options)

    return with_target


def _announce(outage: Unreachable) -> None:
    say("The server has gone away. Jobs run on; waiting for it to come back.", color="yellow")
