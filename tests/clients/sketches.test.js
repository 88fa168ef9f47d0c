// node-redis's helpers for the sketches, in both protocols.

import assert from "node:assert/strict";
import { createClient } from "redis";
import { testWithServer } from "./server.js";

function testInBothProtocols(name, body) {
  for (const RESP of [2, 3]) {
    testWithServer(`${name} in RESP${RESP}`, async (socket, atEnd) => {
      const client = createClient({ socket, RESP });
      atEnd(() => client.destroy());
      await body(await client.connect());
    });
  }
}

testInBothProtocols("a Bloom filter remembers items", async ({ bf }) => {
  await bf.reserve("seen", 0.001, 1000);
  assert.deepEqual(await bf.mAdd("seen", ["ann", "bob", "ann"]), [true, true, false]);
  assert.equal(await bf.exists("seen", "eve"), false);
  assert.equal((await bf.info("seen")).Capacity, 1000);
});

testInBothProtocols("a cuckoo filter forgets an item", async ({ cf }) => {
  await cf.reserve("seen", 1000, { BUCKETSIZE: 4 });
  assert.equal(await cf.add("seen", "ann"), true);
  assert.equal(await cf.del("seen", "ann"), true);
  assert.equal(await cf.exists("seen", "ann"), false);
  assert.equal((await cf.info("seen"))["Bucket size"], 4);
});

testInBothProtocols("a count-min sketch counts items", async ({ cms }) => {
  await cms.initByDim("hits", 100, 4);
  await cms.incrBy("hits", { item: "ann", incrementBy: 3 });
  assert.deepEqual(await cms.query("hits", ["ann", "eve"]), [3, 0]);
  assert.deepEqual({ ...(await cms.info("hits")) }, { width: 100, depth: 4, count: 3 });
});

testInBothProtocols("the most frequent items are listed", async ({ topK }) => {
  await topK.reserve("pages", 2);
  await topK.add("pages", ["home", "cart", "home"]);
  const expected = [{ item: "home", count: 2 }, { item: "cart", count: 1 }];
  assert.deepEqual(await topK.listWithCount("pages"), expected);
  assert.equal((await topK.info("pages")).decay, 0.9);
});

testInBothProtocols("a digest estimates quantiles", async ({ tDigest }) => {
  await tDigest.create("latency");
  await tDigest.add("latency", [1, 2, 3, 4]);
  assert.deepEqual(await tDigest.quantile("latency", [0, 0.5, 1]), [1, 3, 4]);
  assert.equal((await tDigest.info("latency")).Observations, 4);
});
