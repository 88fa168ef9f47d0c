// node-redis: typed replies, watched transactions, consumer groups and the client-side cache.

import assert from "node:assert/strict";
import { WatchError, createClient } from "redis";
import { range, testWithServer, waitUntil } from "./server.js";

function testWithClients(name, body) {
  testWithServer(name, (socket, atEnd) =>
    body((options) => {
      const client = createClient({ socket, ...options });
      atEnd(() => client.destroy());
      return client.connect();
    }),
  );
}

testWithClients("replies have the types that it expects", async (connect) => {
  const client = await connect();
  const scores = [{ value: "ann", score: 1.5 }, { value: "bob", score: Infinity }];
  await Promise.all([client.zAdd("scores", scores), client.hSet("user", { name: "ann", age: 30 })]);
  assert.deepEqual(await client.zRangeWithScores("scores", 0, -1), scores);
  assert.deepEqual({ ...(await client.hGetAll("user")) }, { name: "ann", age: "30" });
  const script = "return {redis.call('HGET', KEYS[1], ARGV[1]), 7}";
  assert.deepEqual(await client.eval(script, { keys: ["user"], arguments: ["name"] }), ["ann", 7]);
});

testWithClients("a transaction fails if a watched key changes", async (connect) => {
  const [client, rival] = [await connect(), await connect()];
  await client.watch("balance");
  await rival.set("balance", 1);
  await assert.rejects(client.multi().set("balance", 2).exec(), WatchError);
  assert.deepEqual(await client.multi().incr("balance").incr("audits").exec(), [2, 1]);
});

testWithClients("three consumers share a stream", async (connect) => {
  const producer = await connect();
  await producer.xGroupCreate("events", "group", "$", { MKSTREAM: true });
  const seen = [];
  const consume = async (number) => {
    const client = await connect();
    for (;;) {
      const [{ messages }] = await client.xReadGroup(
        "group", `consumer-${number}`, { key: "events", id: ">" }, { BLOCK: 0, COUNT: 1 },
      );
      const [{ id, message }] = messages;
      await client.xAck("events", "group", id);
      if (message.body === "stop") {
        return;
      }
      seen.push(Number(message.body));
    }
  };
  const bodies = [...range(200).map(String), "stop", "stop", "stop"];
  await Promise.all([
    ...range(3).map(consume),
    ...bodies.map((body) => producer.xAdd("events", "*", { body })),
  ]);
  assert.deepEqual(seen.toSorted((a, b) => a - b), range(200));
  assert.equal((await producer.xPending("events", "group")).pending, 0);
});

testWithClients("the client-side cache serves reads until a key changes", async (connect) => {
  const [cached, writer] = [await connect({ RESP: 3, clientSideCache: {} }), await connect()];
  await writer.set("colour", "red");
  assert.deepEqual([await cached.get("colour"), await cached.get("colour")], ["red", "red"]);
  assert.match(await writer.info("stats"), /^keyspace_hits:1\r$/m);
  await writer.set("colour", "blue");
  await waitUntil(async () => (await cached.get("colour")) === "blue");
});
