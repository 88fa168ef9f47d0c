"""The `get_or_load` of the caching guide, run as it stands on the page."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import redis

from waiting import wait_until

GUIDE = Path(__file__).parents[2] / "docs" / "caching.md"


@pytest.fixture(params=[{}, {"decode_responses": True, "protocol": 3}])
def fetch(url, request):
    [source] = re.findall(r"```python\n(.*?)```", GUIDE.read_text(), re.DOTALL)
    page = {}
    exec(source, page)  # noqa: S102 - the source is our own guide
    with redis.from_url(url, **request.param) as own:

        def call(key, load, **options):
            value = page["get_or_load"](own, key, load, **options)
            return value.decode() if isinstance(value, bytes) else value

        yield call


def fail():
    raise OSError("the database is down")


def test_many_callers_cause_one_load_and_a_tag_causes_another(client, fetch):
    loads = []

    def load():
        loads.append("load")
        return f"row {len(loads)}"

    with ThreadPoolExecutor(20) as pool:
        values = pool.map(lambda _: fetch("page", load, tags=["rows"]), range(100))
    assert set(values) == {"row 1"}
    client.execute_command("CACHE.INVALIDATE", "TAG", "rows")
    assert fetch("page", load) == "row 2"


def test_a_missing_row_is_remembered_until_its_tag_is_invalidated(client, fetch):
    assert fetch("page", lambda: None, tags=["rows"]) is None
    assert client.info("stats")["absent_marks"] == 1
    client.execute_command("CACHE.INVALIDATE", "TAG", "rows")
    assert fetch("page", lambda: "new") == "new"


def test_a_failing_load_leaves_no_lease_and_the_stale_value_is_served(client, fetch):
    with pytest.raises(OSError, match="down"):
        fetch("cold", fail)
    fetch("page", lambda: "old")
    client.pexpire("page", 1)
    wait_until(lambda: not client.exists("page"))
    assert [fetch("page", fail) for _ in range(3)] == ["old"] * 3
    assert client.info("stats")["leases_active"] == 0
    wait_until(lambda: fetch("page", lambda: "new") == "new")


def test_a_full_server_still_gives_the_loaded_value(client, fetch):
    def load():
        client.config_set("maxmemory", 1)
        return "row"

    assert [fetch("page", load) for _ in range(2)] == ["row"] * 2
    assert client.info("stats")["leases_active"] == 0
