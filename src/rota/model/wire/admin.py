"""Identities, tokens and the configuration."""

from typing import Annotated

from msgspec import Meta

from rota.model.wire.base import END, Duration, Name, Reply, Request, Time
from rota.model.wire.jobs import JobRef, State

USER_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.@$-]{0,63}"


class Identity(Reply, frozen=True, kw_only=True):
    user: str
    groups: tuple[str, ...]
    admin: bool
    may_run: bool
    notices: list[str] = []  # For this user alone, such as a booking that was dropped.


class TokenRequest(Request, frozen=True, kw_only=True):
    user: Annotated[str, Meta(pattern=f"^{USER_NAME}{END}")] | None = None
    admin: bool = False
    lifetime: Duration = "90d"


class Token(Reply, frozen=True, kw_only=True):
    id: str
    user: str
    admin: bool
    created: Time
    expires: Time
    secret: str | None = None  # Given once, when it is made.


class ConfigText(Reply, frozen=True, kw_only=True):
    text: str


class ConfigRequest(Request, frozen=True, kw_only=True):
    text: str
    source: Name = "rota.yaml"  # The name that errors give.
    dry_run: bool = False


class ConfigEffect(Reply, frozen=True, kw_only=True):
    job: JobRef
    state: State
    effect: str


class ConfigChange(Reply, frozen=True, kw_only=True):
    applied: bool
    effects: list[ConfigEffect]  # Only from a dry run.
    notes: list[str] = []
