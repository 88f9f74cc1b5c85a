"""Short ways to talk to a real server through the Python client."""

from datetime import UTC, datetime, timedelta

from rota import Client
from rota.model.wire.admin import TokenRequest
from rota.model.wire.bookings import BookRequest, StageRequest
from rota.model.wire.submissions import GroupRequest, JobRequest

GROUP_KEYS = {"count", "each", "resources", "time_limit", "preemptible"}
UNTIL_RELEASED = "until [ -e go-$ROTA_JOB_ID ]; do sleep 0.02; done"  # By `Lab.release`.


def sh(script, **keys):
    return GroupRequest(command=("sh", "-c", script), **keys)


def booking(name, hours_ahead, cpus, **keys):
    start = datetime.now(UTC).replace(microsecond=0) + timedelta(hours=hours_ahead)
    stage = StageRequest(resources={"cpu": str(cpus)}, duration="1h")
    return BookRequest(name=name, stages=(stage,), earliest=start, deadline=start + timedelta(hours=1), **keys)


class Lab(Client):
    """By default it calls over the socket, as the server's own user. Jobs run in the server's scratch folder."""

    def __init__(self, server, token=None):
        where = {"server": server.url, "token": token} if token else {"home": server.home.folder}
        super().__init__(**where, patience=60)
        self.server = server

    def as_user(self, user, **keys):
        return Lab(self.server, self.create_token(TokenRequest(user=user, **keys)).secret)

    def request(self, *groups, **keys):
        """Each group is a `GroupRequest`, or a script that takes the group's keys from `keys`."""
        own = {key: keys.pop(key) for key in GROUP_KEYS & keys.keys()}
        tasks = tuple(sh(group, **own) if isinstance(group, str) else group for group in groups)
        return JobRequest(tasks=tasks, **{"cwd": str(self.server.folder), **keys})

    def add(self, *groups, **keys):
        return self.submit(self.request(*groups, **keys)).id

    def run(self, *groups, **keys):
        return self.wait(self.add(*groups, **keys))

    def block(self, cpus, **keys):
        """A running job that holds CPUs until `release`."""
        job = self.add(UNTIL_RELEASED, resources={"cpu": str(cpus)}, **keys)
        assert self.wait(job, until="started").state == "running"
        return job

    def release(self, job):
        self.server.write(f"go-{job}", "")

    def text(self, job, stream="stdout", **keys):
        return b"".join(chunk.data for chunk in self.logs(job, **keys) if chunk.stream == stream).decode()

    def lines(self, name):
        path = self.server.folder / name
        return path.read_text().split() if path.exists() else []
