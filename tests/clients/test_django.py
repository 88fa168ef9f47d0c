"""Django's own cache backend."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.core.cache.backends.redis import RedisCache

from waiting import wait_until


@pytest.fixture
def cache(url):
    return RedisCache(f"{url}/1", {})


def test_values_are_stored_in_bulk_and_cleared_from_one_database(cache, client):
    pages = {f"page:{number}": {"title": "é" * number} for number in range(500)}
    client.set("other", "kept")
    cache.set_many(pages)
    assert cache.get_many([*pages, "missing"]) == pages
    cache.delete_many(["page:0", "page:1"])
    assert len(cache.get_many(pages)) == 498
    cache.clear()
    assert cache.get_many(pages) == {}
    assert client.get("other") == b"kept"


def test_a_value_expires_unless_it_is_touched(cache):
    cache.set("kept", 1, timeout=60)
    cache.set("brief", 1, timeout=60)
    assert cache.touch("kept", None)
    assert cache.touch("brief", 1)
    wait_until(lambda: not cache.has_key("brief"))
    assert cache.get("kept") == 1


def test_threads_add_once_and_lose_no_increment(cache):
    def visit(_):
        is_first = cache.add("visits", 0)
        cache.incr("visits")
        return is_first

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(visit, range(400))) == 1
    assert cache.get("visits") == 400
