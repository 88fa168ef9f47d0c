// node-redis's JSON helpers, in both protocols.

import assert from "node:assert/strict";
import { createClient } from "redis";
import { testWithServer } from "./server.js";

for (const RESP of [2, 3]) {
  testWithServer(`a document is changed a field at a time in RESP${RESP}`, async (socket, atEnd) => {
    const client = await createClient({ socket, RESP }).connect();
    atEnd(() => client.destroy());
    const bike = { name: "Hyperion é", price: 10.5, sold: false, sizes: [48, 52] };
    assert.equal(await client.json.set("bike", "$", bike), "OK");
    assert.deepEqual(await client.json.get("bike"), bike);
    assert.deepEqual(await client.json.numIncrBy("bike", "$.price", 1), [11.5]);
    assert.deepEqual(await client.json.arrAppend("bike", "$.sizes", 56), [3]);
    assert.deepEqual(await client.json.get("bike", { path: "$.sizes[?(@ > 50)]" }), [52, 56]);
    assert.deepEqual(await client.json.mGet(["bike", "none"], "$.sold"), [[false], null]);
    assert.equal(await client.json.del("bike"), 1);
  });
}
