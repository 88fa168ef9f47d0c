"""The functions that RQ's workers import."""

from rq import get_current_job


def square(number):
    get_current_job().connection.rpush("ran", number)
    return number * number


def total():
    return sum(job.return_value() for job in get_current_job().fetch_dependencies())


def flaky(failures):
    attempts = get_current_job().connection.incr("attempts")
    if attempts <= failures:
        raise ValueError("not yet")
    return attempts
