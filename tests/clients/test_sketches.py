"""redis-py's helpers for the sketches, in both protocols."""

import pytest
import redis


@pytest.fixture(params=[2, 3])
def sketches(url, request):
    with redis.from_url(url, protocol=request.param, decode_responses=True) as connection:
        yield connection


def test_a_bloom_filter_is_copied_by_its_chunks(sketches):
    bloom = sketches.bf()
    assert bloom.create("seen", 0.001, 1000)
    assert bloom.madd("seen", "ann", "bob", "ann") == [1, 1, 0]
    cursor, chunk = bloom.scandump("seen", 0)
    while cursor:
        bloom.loadchunk("copy", cursor, chunk)
        cursor, chunk = bloom.scandump("seen", cursor)
    assert bloom.mexists("copy", "ann", "eve") == [1, 0]
    assert bloom.card("copy") == 2


def test_a_cuckoo_filter_forgets_an_item(sketches):
    cuckoo = sketches.cf()
    assert cuckoo.create("seen", 1000, bucket_size=4)
    assert cuckoo.insert("seen", ["ann", "ann", "bob"]) == [1, 1, 1]
    assert cuckoo.count("seen", "ann") == 2
    assert cuckoo.delete("seen", "bob")
    assert not cuckoo.exists("seen", "bob")


def test_count_min_sketches_are_merged(sketches):
    counts = sketches.cms()
    for key in ("day", "week"):
        assert counts.initbyprob(key, 0.01, 0.01)
    assert counts.incrby("day", ["ann", "bob"], [3, 1]) == [3, 1]
    assert counts.merge("week", 1, ["day"], [7])
    assert counts.query("week", "ann", "eve") == [21, 0]


def test_the_most_frequent_items_are_listed(sketches):
    top = sketches.topk()
    assert top.reserve("pages", 2, 50, 4, 0.9)
    assert top.incrby("pages", ["home", "cart", "help"], [5, 1, 3]) == [None, None, "cart"]
    assert top.list("pages", withcount=True) == ["home", 5, "help", 3]


def test_a_digest_estimates_quantiles(sketches):
    digest = sketches.tdigest()
    assert digest.create("latency", 100)
    assert digest.add("latency", list(range(1, 11)))
    assert digest.quantile("latency", 0, 0.5, 1) == [1, 6, 10]
    assert digest.rank("latency", 3, 99) == [2, 10]
    assert digest.max("latency") == 10
