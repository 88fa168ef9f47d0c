"""redis-py's Sentinel client follows a failover."""

import contextlib

import redis
from redis.sentinel import Sentinel

from waiting import wait_until


def test_writes_go_on_after_the_primary_dies(start_server):
    primary, port = start_server("repl-diskless-sync-delay 0")
    _, replica_port = start_server(f"replicaof 127.0.0.1 {port}")
    watch = f"sentinel monitor m 127.0.0.1 {port} 2"
    places = [("127.0.0.1", start_server(watch, ["--sentinel"])[1]) for _ in range(3)]
    sentinel = Sentinel(places, min_other_sentinels=2)
    for each in sentinel.sentinels:
        wait_until(lambda each=each: len(each.sentinel_sentinels("m")) == 2)
        wait_until(lambda each=each: each.sentinel_slaves("m"))
    writer, reader = sentinel.master_for("m"), sentinel.slave_for("m")
    assert writer.incr("count") == 1
    wait_until(lambda: reader.get("count") == b"1")

    primary.kill()
    primary.wait()
    for each in sentinel.sentinels:
        each.sentinel_set("m", "down-after-milliseconds", 1500)

    def is_written():
        with contextlib.suppress(redis.ConnectionError):
            return writer.set("after", 1)

    wait_until(is_written)
    assert writer.incr("count") == 2
    assert writer.info()["tcp_port"] == replica_port
