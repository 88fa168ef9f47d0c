"""RQ, with workers that fork for each job."""

from datetime import timedelta

from rq import Queue, Retry, Worker
from rq.command import send_shutdown_command

import rq_jobs
from waiting import PATIENCE, wait_until


def test_three_workers_run_each_job_once_with_dependencies_and_retries(url, client, run_module):
    queue = Queue(connection=client)
    later = queue.enqueue_in(timedelta(seconds=1), rq_jobs.square, 30)
    for _ in range(3):
        run_module("rq.cli", "worker", "--url", url, "--with-scheduler")
    wait_until(lambda: len(client.pubsub_channels("rq:pubsub:*")) == 3)

    squares = [queue.enqueue(rq_jobs.square, number) for number in range(30)]
    summed = queue.enqueue(rq_jobs.total, depends_on=squares)
    retried = queue.enqueue(rq_jobs.flaky, 2, retry=Retry(max=2))
    failed = queue.enqueue(rq_jobs.square, "text")

    assert summed.latest_result(PATIENCE).return_value == sum(n * n for n in range(30))
    assert later.latest_result(PATIENCE).return_value == 900
    wait_until(lambda: retried.is_finished and failed.is_failed)
    assert retried.return_value() == 3
    assert queue.failed_job_registry.get_job_ids() == [failed.id]
    expected = [b"text", *(b"%d" % number for number in range(31))]
    assert sorted(client.lrange("ran", 0, -1)) == sorted(expected)

    for worker in Worker.all(connection=client):
        send_shutdown_command(client, worker.name)
    # A worker that has signed off may still wait a minute for its own listening thread.
    wait_until(lambda: Worker.count(connection=client) == 0)
