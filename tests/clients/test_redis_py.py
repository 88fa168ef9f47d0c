"""redis-py's locks, pipelines and client-side cache."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import redis
from redis.cache import CacheConfig

from waiting import wait_until


def test_a_lock_guards_a_counter(client):
    def add_one(_):
        with client.lock("lock", timeout=60, sleep=0.001) as lock:
            count = int(client.get("count") or 0)
            lock.extend(1)
            client.set("count", count + 1)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add_one, range(120)))
    assert client.get("count") == b"120"


def test_a_lock_that_has_lapsed_cannot_be_released(client):
    first, second = client.lock("lock", timeout=0.05), client.lock("lock")
    assert first.acquire()
    assert second.acquire()
    with pytest.raises(redis.exceptions.LockNotOwnedError):
        first.release()
    assert second.owned()


def test_watched_transfers_keep_the_total(client):
    accounts = [f"account:{number}" for number in range(5)]
    client.mset(dict.fromkeys(accounts, 100))

    def transfer(number):
        source, target = accounts[number % 5], accounts[(number + 1) % 5]

        def move(pipe):
            has, gets = map(int, pipe.mget(source, target))
            pipe.multi()
            pipe.set(source, has - 1).set(target, gets + 1)

        client.transaction(move, source, target)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(transfer, range(200)))
    assert client.mget(accounts) == [b"100"] * 5


def test_a_pipeline_answers_in_order_around_an_error(client):
    pipe = client.pipeline(transaction=False)
    for number in range(2000):
        pipe.incr(f"counter:{number % 10}")
    *counts, error, last = pipe.lpush("counter:0", "x").get("counter:9").execute(False)
    assert counts == [1 + number // 10 for number in range(2000)]
    assert str(error).startswith("WRONGTYPE")
    assert last == b"200"


def test_the_client_side_cache_serves_reads_until_a_key_changes(url, client):
    client.set("colour", "red")
    with redis.from_url(url, protocol=3, cache_config=CacheConfig()) as cached:
        assert [cached.get("colour") for _ in range(100)] == [b"red"] * 100
        assert client.info("stats")["keyspace_hits"] == 1
        client.set("colour", "blue")
        wait_until(lambda: cached.get("colour") == b"blue")
        client.flushall()
        wait_until(lambda: cached.get("colour") is None)
