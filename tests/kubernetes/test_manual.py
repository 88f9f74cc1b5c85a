import re

import yaml

from tests.support.needs import REPOSITORY


def test_the_manuals_job_runs_and_its_booking_is_accepted(lab):
    text = (REPOSITORY / "docs" / "kubernetes.md").read_text()
    job, booking = map(yaml.safe_load, re.findall(r"```yaml\n(.*?)```", text, re.DOTALL))
    lab.configure("queues: {research: {bookings: {}}}")
    lab.node("n", offers={"nvidia.com/gpu": "8"})
    lab.create(job)
    lab.wait_running("train", 4)
    status = lab.verdict(lab.create(booking))
    assert (status["phase"], status["start"]) == ("Accepted", "2077-03-05T02:00:00Z")
