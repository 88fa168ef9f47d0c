// ioredis: pipelines, transactions, scripts, blocking, messages and scans.

import assert from "node:assert/strict";
import { once } from "node:events";
import { Redis } from "ioredis";
import { range, testWithServer } from "./server.js";

function testWithClients(name, body) {
  testWithServer(name, (address, atEnd) =>
    body(() => {
      const client = new Redis(address);
      atEnd(() => client.disconnect());
      return client;
    }),
  );
}

testWithClients("a scan finds what a pipeline and a transaction wrote", async (connect) => {
  const client = connect();
  const keys = range(1000).map((number) => `user:${number}`);
  await client.pipeline(keys.map((key) => ["hset", key, "name", key])).exec();
  const replies = await client.multi().rename("user:0", "gone").hgetall("gone").exec();
  assert.deepEqual(replies, [[null, "OK"], [null, { name: "user:0" }]]);
  const found = await client.scanStream({ match: "user:*" }).toArray();
  assert.deepEqual(new Set(found.flat()), new Set(keys.slice(1)));
});

testWithClients("a script sells no more than the stock to four clients", async (connect) => {
  const lua = `
    if tonumber(redis.call('GET', KEYS[1])) == 0 then return 0 end
    redis.call('DECR', KEYS[1])
    return redis.call('SADD', KEYS[2], ARGV[1])`;
  const clients = range(4).map(connect);
  clients.forEach((client) => client.defineCommand("buy", { numberOfKeys: 2, lua }));
  await clients[0].set("stock", 50);
  const sales = await Promise.all(range(200).map((n) => clients[n % 4].buy("stock", "buyers", n)));
  assert.equal(sales.filter(Boolean).length, 50);
  assert.equal(await clients[0].scard("buyers"), 50);
});

testWithClients("a blocked client and a subscriber hear from a third", async (connect) => {
  const [waiter, subscriber, sender] = range(3).map(connect);
  await subscriber.psubscribe("news.*");
  const [popped, heard] = [waiter.blpop("urgent", "usual", 0), once(subscriber, "pmessage")];
  await sender.multi().rpush("usual", "task").publish("news.today", "hello").exec();
  assert.deepEqual(await popped, ["usual", "task"]);
  assert.deepEqual(await heard, ["news.*", "news.today", "hello"]);
});
