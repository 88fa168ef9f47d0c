"""redis-py's JSON helpers, in both protocols."""

import pytest
import redis


@pytest.mark.parametrize("protocol", [2, 3])
def test_a_document_is_changed_a_field_at_a_time(url, protocol):
    with redis.from_url(url, protocol=protocol, decode_responses=True) as client:
        json = client.json()
        bike = {"name": "Hyperion \u00e9", "price": 10.5, "sold": False, "sizes": [48, 52]}
        assert json.set("bike", "$", bike)
        assert json.get("bike") == bike
        assert json.numincrby("bike", "$.price", 1) == [11.5]
        assert json.arrappend("bike", "$.sizes", 56) == [3]
        assert json.toggle("bike", "$.sold") == [1]
        assert json.merge("bike", "$", {"name": None})
        assert json.get("bike", "$.sizes[?(@ > 50)]") == [52, 56]
        assert json.mget(["bike", "none"], "$.sold") == [[True], None]
        assert json.objlen("bike", "$") == [3]
        assert json.pipeline().delete("bike").get("bike").execute() == [1, None]
        assert any("ReJSON" in module.values() for module in client.module_list())
