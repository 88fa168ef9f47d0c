"""redis-om's models, on hashes and on JSON, and redis-py's helpers for vector sets."""

import pytest
import redis
from redis_om import Field, HashModel, JsonModel, SchemaDetector


@pytest.mark.parametrize("base", [HashModel, JsonModel])
def test_models_are_found_by_their_fields(url, base):
    connection = redis.from_url(url, decode_responses=True)

    class Customer(base, index=True):
        email: str = Field(index=True)
        age: int = Field(index=True, sortable=True)
        about: str = Field(index=True, full_text_search=True)

        class Meta:
            database = connection

    SchemaDetector(conn=connection).run()
    Customer(email="ann@example.org", age=31, about="keeps bees").save()
    Customer(email="bob@example.org", age=45, about="builds boats").save()
    Customer(email="cy@example.org", age=28, about="building a house").save()

    def ages(query):
        return [customer.age for customer in query.sort_by("age").all()]

    assert Customer.find(Customer.email == "bob@example.org").first().age == 45
    assert ages(Customer.find((Customer.age < 40) | (Customer.email == "nobody"))) == [28, 31]
    assert ages(Customer.find(Customer.about % "build")) == [28, 45]
    assert ages(Customer.find(~(Customer.age == 31))) == [28, 45]
    assert Customer.find(Customer.age > 30).count() == 2


@pytest.mark.parametrize("protocol", [2, 3])
def test_a_vector_set_is_searched_with_a_filter(url, protocol):
    with redis.from_url(url, protocol=protocol, decode_responses=True) as client:
        places = client.vset()
        places.vadd("places", [1.0, 0.1], "east", attributes={"size": 1})
        places.vadd("places", [0.1, 1.0], "north", attributes={"size": 5})
        assert places.vsim("places", [1.0, 0.0]) == ["east", "north"]
        assert places.vsim("places", "east", filter=".size > 2") == ["north"]
        assert places.vgetattr("places", "north") == {"size": 5}
        assert places.vinfo("places")["size"] == 2
        assert places.vrem("places", "east")
        assert places.vcard("places") == 1
