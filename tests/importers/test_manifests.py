import json

import msgspec
import pytest

from rota.formats.documents import parse_documents
from rota.formats.errors import InputError
from rota.formats.manifests import manifest_requests
from rota.formats.manifests.requests import PodResources, pod_requests
from rota.testing import simulate
from tests.importers.jobs import batch_job, task, template, volcano_job
from tests.support.needs import shared_data

TASKS = {
    "batch/indexed-job-kueue.yaml": 6,
    "batch/indexed-job-kyaml.yaml": 5,
    "volcano/aws-pytorch-vcjob.yaml": 2,
    "volcano/job-elastic.yaml": 10,
    "volcano/job-horovod.yaml": 4,
    "volcano/job-mpi.yaml": 3,
    "volcano/job-pytorch.yaml": 3,
    "volcano/job-task-dependency.yaml": 11,
    "volcano/job-tensorflow.yaml": 3,
    "volcano/job.yaml": 6,
    "volcano/jobs-hierarchical.yaml": 24,
    "volcano/vcjob.yaml": 6,
    "yunikorn/gang-job-style.yaml": 4,
    "yunikorn/gang-job.yaml": 2,
    "yunikorn/high-priority-job.yaml": 10,
    "yunikorn/sleep-job.yaml": 50,
}
INVALID = {
    "volcano/invalid-duplicatedTaskName.yaml": r":24: spec.tasks\[1\].name: the task name 'task-1' is duplicated",
    "volcano/invalid-minAvailable.yaml": ":7: spec.minAvailable: 5 is greater than the replicas of all tasks, 4",
}


def read(*objects):
    return manifest_requests(parse_documents("\n---\n".join(map(json.dumps, objects)), "job.yaml"))


def request(*objects):
    return read(*objects)[0][0]


def test_the_tables_here_cover_every_public_job():
    folder = shared_data("manifests")
    kinds = {
        path: [each["kind"].value for each in parse_documents(path.read_text(), "")] for path in folder.glob("*/*")
    }
    assert {str(path.relative_to(folder)) for path, own in kinds.items() if "Job" in own} == {*TASKS, *INVALID}


@pytest.mark.parametrize(("name", "tasks"), TASKS.items())
def test_a_public_job_simulates_with_all_its_tasks(name, tasks):
    result = simulate(shared_data(f"manifests/{name}"))
    assert (result.count("started"), result.count("waiting"), result.running()) == (tasks, 0, [])


@pytest.mark.parametrize(("name", "cause"), INVALID.items())
def test_volcanos_invalid_jobs_are_refused_with_the_cause(name, cause):
    with pytest.raises(InputError, match=cause):
        simulate(shared_data(f"manifests/{name}"))


def test_parallelism_below_completions_runs_in_waves():
    starts = simulate(shared_data("manifests/batch/indexed-job-kyaml.yaml")).find("started")
    assert [event["t"] for event in starts] == [0, 0, 0, 600, 600]


def test_a_sleep_takes_as_long_as_it_says_and_a_completed_task_ends_the_job(tmp_path):
    done = [{"event": "TaskCompleted", "action": "CompleteJob"}]
    (tmp_path / "job.json").write_text(
        json.dumps(volcano_job(task("master", "sleep 30", policies=done), task("worker", "serve")))
    )
    result = simulate(tmp_path / "job.json")
    assert [(event["task"], event["t"]) for event in result.find("cancelled")] == [("worker-0", 30)]


def test_a_volcano_job_is_a_whole_gang_unless_its_minimum_is_lower():
    tasks = task("a", replicas=2), task("b", replicas=3, minAvailable=1)
    whole, partial = request(volcano_job(*tasks)), request(volcano_job(*tasks, minAvailable=2))
    assert (whole.min, [group.min for group in whole.tasks]) == (3, [2, 1])
    assert (partial.min, [group.min for group in partial.tasks], partial.needed) == (2, [0, 0], 2)


def test_a_yunikorn_task_group_is_a_gang_in_its_queue():
    (job,), _ = manifest_requests(parse_documents(shared_data("manifests/yunikorn/gang-job.yaml").read_text(), ""))
    assert (job.queue, job.tasks[0].min, job.restart_together) == ("root.sandbox", 2, False)


def test_tensorflow_tasks_get_ports_of_their_own():
    job = request(volcano_job(task("ps"), task("worker", replicas=2), plugins={"tensorflow": ["--port", "5000"]}))
    assert json.loads(job.tasks[1].task_env[1]["TF_CONFIG"]) == {
        "cluster": {"ps": ["127.0.0.1:5000"], "worker": ["127.0.0.1:5001", "127.0.0.1:5002"]},
        "task": {"type": "worker", "index": 1},
    }


def test_a_priority_class_counts_if_the_file_has_it():
    high = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}, "value": 7}
    job = volcano_job(task("a"), priorityClassName="high")
    assert (request(job, high).priority, request(job).priority) == (7, 0)
    assert "put the PriorityClass 'high' in this file" in str(read(job)[1])


def test_jobs_of_one_name_are_all_kept():
    names = ["a", "a-2", "a"]
    jobs, _ = read(*(batch_job() | {"metadata": {"name": name}} for name in names))
    assert [job.name for job in jobs] == names


def test_what_is_not_followed_is_named():
    notes = str(read(volcano_job(task("a"), policies=[{"exitCode": 3, "action": "AbortJob"}], novel=1))[1])
    assert [word for word in ("exit code", "spec.novel", "the image 'busybox' is not used") if word not in notes] == []


def test_a_limit_above_the_request_is_named_and_a_toleration_with_no_key_takes_every_taint():
    resources = {"requests": {"memory": "1Gi"}, "limits": {"memory": "2Gi"}}
    pod = template("true", container={"resources": resources}, tolerations=[{"operator": "Exists"}])
    (job,), notes = read(batch_job(template=pod))
    assert (job.tasks[0].resources, job.tasks[0].tolerations) == ({"cpu": "0", "memory": "1Gi"}, ("*",))
    assert "held to its requests" in str(notes)


def test_max_retry_counts_the_restarts_of_the_whole_job():
    policies = [{"event": "PodFailed", "action": "RestartJob"}]
    assert request(volcano_job(task("a", replicas=4), policies=policies, maxRetry=2)).total_retries == 2


def container(cpu, **keys):
    return {"resources": {"requests": {"cpu": cpu}}, **keys}


SIDECAR = container(1, restartPolicy="Always")
PODS = {
    "containers add up": ({"containers": [container(1), container("500m")]}, 1500),
    "a limit stands in": ({"containers": [{"resources": {"limits": {"cpu": 2}}}]}, 2000),
    "the largest init container": (
        {"initContainers": [container(3), container(2)], "containers": [container(1)]},
        3000,
    ),
    "a sidecar runs beside the rest": ({"initContainers": [SIDECAR], "containers": [container(2)]}, 3000),
    "and beside later init containers": ({"initContainers": [container(4), SIDECAR, container(4)]}, 5000),
    "the pod's own request wins": ({"containers": [container(1)], **container(4), "overhead": {"cpu": "250m"}}, 4250),
}


@pytest.mark.parametrize(("pod", "cpu"), PODS.values(), ids=PODS)
def test_a_pods_request_is_counted_as_kubernetes_counts_it(pod, cpu):
    assert pod_requests(msgspec.convert(pod, PodResources)) == {"cpu": cpu}


REFUSED = {
    "has no `command`": volcano_job(task("a", template={"spec": {"containers": [{"image": "nginx"}]}})),
    "there is no task 'b'": volcano_job(task("a", dependsOn={"name": ["b"]})),
    "goes in a circle": volcano_job(task("a", dependsOn={"name": ["a"]})),
    "2 is greater than its replicas": volcano_job(task("a", minAvailable=2)),
    "is not a task's name": volcano_job(task("a b")),
    "needs a task": volcano_job(),
    "is not a port": volcano_job(task("master"), plugins={"pytorch": ["--port=x"]}),
    "above the limit of 16 MiB": volcano_job(task("a", replicas=10_000), plugins={"svc": []}),
    "needs `completions`": batch_job("true", completionMode="Indexed"),
    "holds no Volcano Job or batch Job, only 'Pod'": {"apiVersion": "v1", "kind": "Pod"},
}


@pytest.mark.parametrize(("cause", "manifest"), REFUSED.items(), ids=REFUSED)
def test_a_job_that_cannot_run_is_refused_with_the_cause(cause, manifest):
    with pytest.raises(InputError, match=cause):
        read(manifest)
