"""The `limits` rate limiters, which are all Lua."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from limits import parse
from limits.storage import storage_from_string
from limits.strategies import STRATEGIES


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_threads_get_exactly_the_limit(url, strategy):
    storage = storage_from_string(url)
    limiter, limit = STRATEGIES[strategy](storage), parse("50/day")
    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(lambda _: limiter.hit(limit, "ann"), range(200))) == 50
    assert limiter.get_window_stats(limit, "ann").remaining == 0
    assert limiter.hit(limit, "bob")
    assert limiter.get_window_stats(limit, "bob").remaining == 49

    assert storage.reset() == 2
    assert limiter.hit(limit, "ann")
