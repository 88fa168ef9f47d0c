"""redisvl: an index with each kind of query, the semantic cache, message history and the router."""

import pytest
from redisvl.extensions.cache.llm import SemanticCache
from redisvl.extensions.message_history import MessageHistory, SemanticMessageHistory
from redisvl.extensions.router import Route, SemanticRouter
from redisvl.index import SearchIndex
from redisvl.query import (
    AggregateHybridQuery,
    CountQuery,
    FilterQuery,
    TextQuery,
    VectorQuery,
    VectorRangeQuery,
)
from redisvl.query.filter import Geo, GeoRadius, Num, Tag, Text
from redisvl.redis.utils import array_to_buffer
from redisvl.utils.vectorize import CustomVectorizer

from embedding import DIMENSIONS, embed
from waiting import wait_until

GOODS = [
    ("red running shoes", "shoes", 80, "-0.12,51.5"),
    ("blue walking boots", "shoes", 120, "2.35,48.85"),
    ("red wool hat", "hats", 25, "-0.13,51.51"),
]


@pytest.fixture
def vectorizer():
    return CustomVectorizer(embed=embed)


@pytest.mark.parametrize(("storage", "algorithm"), [("hash", "flat"), ("json", "hnsw")])
def test_an_index_answers_each_kind_of_query(url, storage, algorithm):
    vector = {"dims": DIMENSIONS, "algorithm": algorithm, "distance_metric": "cosine"}
    schema = {
        "index": {"name": "goods", "prefix": "good", "storage_type": storage},
        "fields": [
            {"name": "title", "type": "text"},
            {"name": "kind", "type": "tag"},
            {"name": "price", "type": "numeric", "attrs": {"sortable": True}},
            {"name": "shop", "type": "geo"},
            {"name": "look", "type": "vector", "attrs": vector},
        ],
    }
    index = SearchIndex.from_dict(schema, redis_url=url)
    index.create()
    stored = embed if storage == "json" else lambda text: array_to_buffer(embed(text), "float32")
    index.load(
        {"title": title, "kind": kind, "price": price, "shop": shop, "look": stored(title)}
        for title, kind, price, shop in GOODS
    )

    def titles(query):
        return [row["title"] for row in index.query(query)]

    shown = {"return_fields": ["title"]}
    red_shoes, boots, hat = (good[0] for good in GOODS)
    assert titles(VectorQuery(embed("red shoes"), "look", num_results=2, **shown)) == [
        red_shoes,
        hat,
    ]
    cheap = Num("price") < 50
    assert titles(VectorQuery(embed("shoes"), "look", filter_expression=cheap, **shown)) == [hat]
    assert titles(VectorRangeQuery(embed(boots), "look", distance_threshold=0.1, **shown)) == [
        boots
    ]
    in_london = Geo("shop") == GeoRadius(-0.12, 51.5, 10, "km")
    assert titles(FilterQuery(in_london, sort_by="price", **shown)) == [hat, red_shoes]
    assert titles(FilterQuery((Tag("kind") == "shoes") & (Text("title") % "walk"), **shown)) == [
        boots
    ]
    assert titles(TextQuery("red hat", "title", stopwords=None, **shown)) == [hat, red_shoes]
    both = AggregateHybridQuery("wool", "title", embed("red hat"), "look", stopwords=None, **shown)
    assert titles(both)[0] == hat
    assert index.query(CountQuery(Tag("kind") != "hats")) == 2

    assert SearchIndex.from_existing("goods", redis_url=url).schema.field_names == [
        field["name"] for field in schema["fields"]
    ]
    assert index.clear() == 3
    index.delete()
    assert not index.exists()


def test_the_semantic_cache_answers_a_similar_question_until_it_expires(url, vectorizer, client):
    cache = SemanticCache(
        redis_url=url,
        vectorizer=vectorizer,
        distance_threshold=0.2,
        filterable_fields=[{"name": "user", "type": "tag"}],
    )
    key = cache.store("what is the capital of France?", "Paris", filters={"user": "ann"})
    question = "what is the capital city of France?"
    assert [hit["response"] for hit in cache.check(question)] == ["Paris"]
    assert cache.check(question, filter_expression=Tag("user") == "bob") == []
    assert cache.check("how tall are giraffes?") == []
    client.pexpire(key, 1)
    wait_until(lambda: not client.exists(key))
    assert cache.check(question) == []


def test_message_history_is_recalled_by_time_and_by_meaning(url, vectorizer):
    recent = MessageHistory("chat", redis_url=url)
    relevant = SemanticMessageHistory(
        "talk", redis_url=url, vectorizer=vectorizer, distance_threshold=0.5
    )
    for history in (recent, relevant):
        history.store("where do penguins live", "in the south")
        history.store("what do pandas eat", "bamboo")
    assert recent.get_recent(top_k=2, as_text=True) == ["what do pandas eat", "bamboo"]
    assert relevant.get_relevant("where penguins live", as_text=True) == ["where do penguins live"]


def test_the_router_chooses_the_nearest_route(url, vectorizer):
    routes = [
        Route(name="greeting", references=["hello there", "good morning"], distance_threshold=0.5),
        Route(name="farewell", references=["bye for now", "see you"], distance_threshold=0.5),
    ]
    router = SemanticRouter(name="router", routes=routes, vectorizer=vectorizer, redis_url=url)
    assert router("good morning friend").name == "greeting"
    assert router("see you soon").name == "farewell"
    assert router("quarterly tax return").name is None
