"""langchain-redis's store, caches and history, and LangGraph's saver and store."""

import operator
from typing import Annotated, TypedDict

from langchain_core.embeddings import Embeddings
from langchain_core.outputs import Generation
from langchain_redis import (
    RedisCache,
    RedisChatMessageHistory,
    RedisSemanticCache,
    RedisVectorStore,
)
from langgraph.checkpoint.redis import RedisSaver
from langgraph.graph import START, StateGraph
from langgraph.store.redis import RedisStore
from redisvl.query.filter import Tag

from embedding import DIMENSIONS, embed


class Words(Embeddings):
    def embed_documents(self, texts):
        return [embed(text) for text in texts]

    def embed_query(self, text):
        return embed(text)


def test_the_vector_store_finds_similar_texts(url):
    schema = [{"name": "topic", "type": "tag"}]
    store = RedisVectorStore(Words(), index_name="texts", redis_url=url, metadata_schema=schema)
    texts = ["cats chase mice", "dogs chase cats", "rates rose today"]
    store.add_texts(texts, [{"topic": topic} for topic in ("cats", "dogs", "money")])

    def found(documents):
        return [document.page_content for document in documents]

    assert found(store.similarity_search("mice", k=1)) == texts[:1]
    assert found(store.similarity_search("mice", filter=Tag("topic") == "dogs")) == texts[1:2]
    assert found(store.max_marginal_relevance_search("chase mice", k=1)) == texts[:1]


def test_the_caches_return_a_stored_answer(url):
    answer = [Generation(text="Paris")]
    exact = RedisCache(redis_url=url)
    exact.update("capital of France", "model", answer)
    assert exact.lookup("capital of France", "model") == answer
    similar = RedisSemanticCache(Words(), redis_url=url, distance_threshold=0.2)
    similar.update("the capital of France", "model", answer)
    assert similar.lookup("the capital city of France", "model") == answer
    assert similar.lookup("the height of giraffes", "model") is None


def test_chat_history_is_kept_for_each_session(url):
    # This class cannot read RESP3, which is what redis-py chooses by default.
    url += "?protocol=2"
    first, second = (RedisChatMessageHistory(name, redis_url=url) for name in ("a-1", "a-2"))
    first.add_user_message("any running shoes?")
    first.add_ai_message("three pairs")
    second.add_user_message("hello")
    assert [message.content for message in first.messages] == ["any running shoes?", "three pairs"]
    assert len(first.search_messages("shoes")) == 1
    first.clear()
    assert (len(first.messages), len(second.messages)) == (0, 1)


class Steps(TypedDict):
    steps: Annotated[list, operator.add]


def test_a_graph_resumes_from_its_checkpoints(url):
    builder = StateGraph(Steps)
    builder.add_node("count", lambda state: {"steps": [len(state["steps"])]})
    builder.add_edge(START, "count")
    with RedisSaver.from_conn_string(url) as saver:
        saver.setup()
        graph = builder.compile(checkpointer=saver)
        thread = {"configurable": {"thread_id": "thread-1"}}
        graph.invoke({"steps": ["go"]}, thread)
        assert graph.invoke({"steps": ["on"]}, thread) == {"steps": ["go", 1, "on", 3]}
        history = [state.metadata["step"] for state in graph.get_state_history(thread)]
        assert history == [4, 3, 2, 1, 0, -1]
        saver.delete_thread("thread-1")
        assert list(graph.get_state_history(thread)) == []


def test_the_graph_store_searches_by_namespace_and_meaning(url):
    index = {"dims": DIMENSIONS, "embed": Words(), "fields": ["text"]}
    with RedisStore.from_conn_string(url, index=index) as store:
        store.setup()
        store.put(("users", "ann"), "food", {"text": "likes green tea"})
        store.put(("users", "ann"), "sport", {"text": "plays tennis"})
        store.put(("users", "bob"), "food", {"text": "likes green olives"})
        assert store.get(("users", "ann"), "food").value == {"text": "likes green tea"}
        assert store.search(("users", "ann"), query="tennis")[0].key == "sport"
        assert store.list_namespaces() == [("users", "ann"), ("users", "bob")]
        store.delete(("users", "ann"), "food")
        assert [item.key for item in store.search(("users", "ann"))] == ["sport"]
