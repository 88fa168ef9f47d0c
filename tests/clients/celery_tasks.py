"""The Celery application that both the test and its worker load."""

import os

from celery import Celery


def create_app(url):
    return Celery("tasks", broker=url, backend=url)


app = create_app(os.environ.get("REDIS_URL"))


@app.task(name="square")
def square(number):
    return number * number


@app.task(name="total")
def total(numbers):
    return sum(numbers)


@app.task(name="flaky", bind=True)
def flaky(self, failures):
    if self.request.retries < failures:
        raise self.retry(countdown=0.05)
    return self.request.retries


@app.task(name="broken")
def broken():
    raise ValueError("broken")
