"""redis-py's cluster client, while redis-cli moves slots under it."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import redis
from redis.cluster import RedisCluster

from conftest import free_port
from waiting import wait_until

KEYS = 500


def manage(*words):
    command = ["redis-cli", "--cluster", *words, "--cluster-yes"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def count_until(is_done, port, name):
    """Each reply must show every earlier write. Returns the number of rounds."""
    rounds = 0
    with RedisCluster("127.0.0.1", port) as client:
        while not is_done():
            rounds += 1
            for key in (f"{name}:{number}" for number in range(KEYS)):
                assert client.incr(key) == rounds
                assert int(client.get(key)) == rounds
    return rounds


def test_resharding_loses_no_write_and_shows_no_old_value(start_server):
    lines = "cluster-enabled yes\nshards 3\nspread always\ncluster-port {}"
    ports = [start_server(lines.format(free_port()))[1] for _ in range(3)]
    nodes = [redis.Redis("127.0.0.1", port, decode_responses=True) for port in ports]
    addresses = [f"127.0.0.1:{port}" for port in ports]
    manage("create", *addresses)
    wait_until(lambda: all(node.cluster("info")["cluster_state"] == "ok" for node in nodes))
    target = nodes[0].cluster("myid")

    with ThreadPoolExecutor() as pool:
        options = ["--cluster-from", "all", "--cluster-to", target, "--cluster-slots", "200"]
        moving = pool.submit(manage, "reshard", addresses[0], *options)
        writers = {name: pool.submit(count_until, moving.done, ports[0], name) for name in "ab"}
        moving.result()
    assert sum(node.dbsize() for node in nodes) == len(writers) * KEYS
    with RedisCluster("127.0.0.1", ports[1]) as client:
        for name, writer in writers.items():
            values = client.mget_nonatomic([f"{name}:{number}" for number in range(KEYS)])
            assert {int(value) for value in values} == {writer.result()}
