"""Celery, with the server as both its broker and its store of results."""

import pytest
from celery import chord, group

from celery_tasks import create_app
from waiting import PATIENCE


def test_two_workers_run_groups_chords_chains_and_retries(url, run_module):
    for name in ["first", "second"]:
        run_module("celery", "-A", "celery_tasks", "worker", "-c", "2", "-n", name)
    with create_app(url) as app:

        def task(name, *args):
            return app.signature(name, args)

        squares = [number * number for number in range(100)]
        each = group(task("square", number) for number in range(100))()
        summed = chord(task("square", number) for number in range(100))(task("total"))
        chained = (task("square", 3) | task("square"))()
        retried = task("flaky", 2).delay()
        failed = task("broken").delay()

        assert each.get(PATIENCE) == squares
        assert summed.get(PATIENCE) == sum(squares)
        assert chained.get(PATIENCE) == 81
        assert retried.get(PATIENCE) == 2
        with pytest.raises(ValueError, match="broken"):
            failed.get(PATIENCE)
