"""One method for each route of the HTTP API."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from pathlib import Path
from types import NoneType
from typing import Literal, TypeVar
from urllib.parse import quote

from msgspec.structs import replace

from rota.client.addresses import Address
from rota.client.bookmark import Bookmark
from rota.client.errors import Unreachable
from rota.client.transport import Transport
from rota.client.unix import SocketAddress
from rota.home import SYSTEM_HOME, find_home, home_at
from rota.model.wire.admin import ConfigChange, ConfigRequest, ConfigText, Identity, Token, TokenRequest
from rota.model.wire.base import API, Request
from rota.model.wire.bookings import Booking, BookingProblem, BookingQuery, Bookings, BookRequest
from rota.model.wire.cluster import (
    Drain,
    DrainPlan,
    DrainRequest,
    Event,
    EventQuery,
    Grouping,
    HistoryPage,
    HistoryQuery,
    Node,
    NodePage,
    PastJob,
    Queue,
    Status,
    Usage,
    UsageQuery,
)
from rota.model.wire.jobs import (
    LIVE_STATES,
    MAX_PAGE,
    DryRun,
    JobDetail,
    JobPage,
    JobQuery,
    JobSummary,
    LogChunk,
    LogQuery,
    PageQuery,
    State,
    Task,
    TaskPage,
    WaitQuery,
    Why,
    WhyQuery,
)
from rota.model.wire.submissions import JobRequest
from rota.model.wire.web import Link

T = TypeVar("T")
Page = TypeVar("Page", JobPage, TaskPage, NodePage, HistoryPage)

_LONG_POLL_SECONDS = 30.0


class Client:
    """A rota server: the one at the URL `server`, or the one whose state is in the folder `home`.

    With neither, it is the one that the `rota` command would use. `submit`, `wait`, and `logs` and `events` with
    `follow`, ride out a server that goes away for up to `patience` seconds, and call `on_outage` when it does.
    """

    def __init__(
        self,
        server: str | None = None,
        *,
        token: str | None = None,
        ca_file: str | Path | None = None,
        home: str | Path | None = None,
        patience: float = 600,
        on_outage: Callable[[Unreachable], None] | None = None,
    ) -> None:
        address: Address
        if home is None and (url := server or os.environ.get("ROTA_SERVER", "").strip()):
            from rota.client.urls import UrlAddress

            address = UrlAddress(url, ca_file or os.environ.get("ROTA_CA_FILE") or None)
            token = token or os.environ.get("ROTA_TOKEN", "").strip()
        else:
            address = SocketAddress(find_home() if home is None else home_at(home))
        self._http = Transport(address, token, patience, on_outage)

    # The server

    def is_up(self) -> bool:
        try:
            self._ping()
        except Unreachable:
            return False
        return True

    def start(self) -> bool:
        """Start a private server unless one runs, and say if one was started. Remote and system servers never are."""
        address = self._http.address
        if not isinstance(address, SocketAddress) or address.home == SYSTEM_HOME or self.is_up():
            return False
        from rota.client.private import start_server

        return start_server(address.home, self.is_up)

    def stop(self) -> None:
        """Stop the server, and leave jobs running. On this machine it returns once another server could start."""
        from rota.client.private import await_stop

        self._http.call("POST", f"{API}/stop", NoneType)
        if isinstance(self._http.address, SocketAddress):
            await_stop(self._http.address.home, self.is_up)

    def backup(self, path: str | Path) -> None:
        """Copy the store to a file that only its owner can read. The file appears whole or not at all."""
        from tempfile import TemporaryDirectory

        with TemporaryDirectory(dir=Path(path).parent, prefix=".rota-backup-") as folder:
            draft = Path(folder, "store")
            draft.touch(0o600)
            with draft.open("wb") as file:
                file.writelines(self._http.blocks(f"{API}/backup"))
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)

    # Jobs

    def submit(self, request: JobRequest, *, key: str | None = None) -> JobSummary:
        """Queue a job, once, even if the reply is lost. A second call with the same `key` gives the same job."""
        headers = {"Idempotency-Key": _segment(key) if key else os.urandom(16).hex()}
        return self._patiently(lambda: self._http.call("POST", f"{API}/jobs", JobSummary, request, headers=headers))

    def dry_run(self, request: JobRequest) -> DryRun:
        """Say where and when a job would start, and submit nothing."""
        return self._http.call("POST", f"{API}/dry-run", DryRun, request)

    def jobs(
        self,
        *,
        state: Iterable[State] = (),
        user: str | None = None,
        queue: str | None = None,
        search: str | None = None,
        newest_first: bool = False,
        page_size: int = MAX_PAGE,
    ) -> Iterator[JobSummary]:
        """Jobs in order of submission, in any state unless some are named. Pages are fetched as they are needed."""
        query = JobQuery(
            state=tuple(state), user=user, queue=queue, search=search, newest_first=newest_first, limit=page_size
        )
        for page in self._pages("/jobs", JobPage, query):
            yield from page.jobs

    def job(self, job: str) -> JobDetail:
        return self._get(_job_path(job), JobDetail)

    def tasks(self, job: str) -> Iterator[Task]:
        for page in self._pages(f"{_job_path(job)}/tasks", TaskPage, PageQuery(limit=MAX_PAGE)):
            yield from page.tasks

    def wait(
        self, job: str, *, until: Literal["started", "ended"] = "ended", timeout: float | None = None
    ) -> JobSummary:
        """The job once it has got that far, or as it is after `timeout` seconds."""
        too_early = ("waiting",) if until == "started" else LIVE_STATES
        deadline = float("inf") if timeout is None else time.monotonic() + timeout

        def poll() -> JobSummary:
            seconds = min(max(deadline - time.monotonic(), 0), _LONG_POLL_SECONDS)
            return self._get(f"{_job_path(job)}/wait", JobSummary, WaitQuery(until=until, timeout=seconds))

        while True:
            summary = self._patiently(poll, deadline)
            if summary.state not in too_early or time.monotonic() >= deadline:
                return summary

    def cancel(self, job: str) -> JobSummary:
        """Ask for a job to be stopped. Its tasks have their grace, so `wait` to see it end."""
        return self._http.call("POST", f"{API}{_job_path(job)}/cancel", JobSummary)

    def why(self, job: str, *, forecast: bool = True) -> Why:
        """Why a job waits and, with `forecast`, when it should start."""
        return self._get(f"{_job_path(job)}/why", Why, WhyQuery(forecast=forecast))

    def logs(
        self, job: str, *, task: str | None = None, follow: bool = False, tail: int | None = None
    ) -> Iterator[LogChunk]:
        """The output so far, or with `follow` until the job ends; no byte comes twice. `tail` counts bytes."""
        query = LogQuery(task=task, follow=follow, tail=tail)
        bookmark = Bookmark()
        while True:
            try:
                yield from bookmark.resume(self._http.lines(f"{API}{_job_path(job)}/logs", LogChunk, query))
                return
            except Unreachable as outage:
                if not follow:
                    raise
                self._http.ride_out(outage)
                if bookmark.offsets:  # More than `tail` may have been written meanwhile.
                    query = replace(query, tail=None)

    def events(self, *, after: int = 0, job: str | None = None, follow: bool = False) -> Iterator[Event]:
        """Recent events whose `seq` is above `after`, and with `follow` all later ones."""
        while True:
            try:
                query = EventQuery(after=after, job=job, follow=follow)
                for event in self._http.lines(f"{API}/events", Event, query):
                    after = event.seq
                    yield event
                return
            except Unreachable as outage:
                if not follow:
                    raise
                self._http.ride_out(outage)

    # The cluster

    def status(self) -> Status:
        return self._get("/status", Status)

    def queues(self) -> list[Queue]:
        return self._get("/queues", list[Queue])

    def nodes(self) -> Iterator[Node]:
        for page in self._pages("/nodes", NodePage, PageQuery()):
            yield from page.nodes

    def usage(
        self,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        by: Grouping = "user",
    ) -> Usage:
        """Who used what, by default in the past week."""
        return self._get("/usage", Usage, UsageQuery(since=since, until=until, by=by))

    def history(self, *, since: datetime | None = None) -> Iterator[PastJob]:
        """The jobs that ran and ended, in the detail that a replay needs."""
        for page in self._pages("/history", HistoryPage, HistoryQuery(since=since)):
            yield from page.jobs

    # The calendar

    def bookings(self, *, start: datetime | None = None, end: datetime | None = None) -> Bookings:
        """All bookings, with their occurrences in this window: by default the coming week."""
        return self._get("/bookings", Bookings, BookingQuery(start=start, end=end))

    def book(self, request: BookRequest) -> Booking:
        return self._http.call("POST", f"{API}/bookings", Booking, request, problem=BookingProblem)

    def unbook(self, name: str) -> None:
        self._http.call("DELETE", f"{API}/bookings/{_segment(name)}", NoneType)

    def drains(self) -> list[Drain]:
        return self._get("/drains", list[Drain])

    def drain(self, request: DrainRequest) -> DrainPlan:
        return self._http.call("POST", f"{API}/drains", DrainPlan, request)

    def undrain(self, node: str) -> None:
        self._http.call("DELETE", f"{API}/drains/{_segment(node)}", NoneType)

    # The configuration and identities

    def config(self) -> str:
        """The text of the configuration in force."""
        return self._get("/config", ConfigText).text

    def apply_config(self, text: str, *, source: str = "rota.yaml", dry_run: bool = False) -> ConfigChange:
        """Errors name the file as `source`. A refused text changes nothing."""
        request = ConfigRequest(text=text, source=source, dry_run=dry_run)
        return self._http.call("PUT", f"{API}/config", ConfigChange, request)

    def whoami(self) -> Identity:
        return self._get("/whoami", Identity)

    def tokens(self) -> list[Token]:
        return self._get("/tokens", list[Token])

    def create_token(self, request: TokenRequest) -> Token:
        """The only reply that has the token's `secret`."""
        return self._http.call("POST", f"{API}/tokens", Token, request)

    def revoke_token(self, token_id: str) -> None:
        self._http.call("DELETE", f"{API}/tokens/{_segment(token_id)}", NoneType)

    def web_link(self) -> str:
        """A link that signs a browser in to the web page as this caller, once."""
        link = self._http.call("POST", "/web/links", Link)
        return f"{link.base or self._http.address}/#link={link.code}"

    def _ping(self) -> None:
        list(self._http.blocks("/healthz"))

    def _get(self, path: str, reply: type[T], query: Request | None = None) -> T:
        return self._http.call("GET", API + path, reply, query)

    def _pages(self, path: str, kind: type[Page], query: Request) -> Iterator[Page]:
        while True:
            page = self._get(path, kind, query)
            yield page
            if page.next is None:
                return
            query = replace(query, cursor=page.next)

    def _patiently(self, call: Callable[[], T], deadline: float = float("inf")) -> T:
        if not self._http.has_answered:  # A server that was never there is an error, and one that dies now is not.
            self._ping()
        while True:
            try:
                return call()
            except Unreachable as outage:
                if time.monotonic() >= deadline:
                    raise
                self._http.ride_out(outage)


def _job_path(job: str) -> str:
    return f"/jobs/{_segment(job)}"


def _segment(text: str) -> str:
    return quote(str(text), safe="", errors="surrogateescape")
