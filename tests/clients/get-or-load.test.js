// The `getOrLoad` of the caching guide, run as it stands on the page, through a `keyPrefix`.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { Redis } from "ioredis";
import { range, testWithServer, waitUntil } from "./server.js";

const [, source] = (await readFile(new URL("caching.md", import.meta.url), "utf8")).match(/```js\n(.*?)```/s);
const { getOrLoad } = await import(`data:text/javascript,${encodeURIComponent(source)}`);

function testWithClient(name, body) {
  testWithServer(name, (address, atEnd) => {
    const client = new Redis({ ...address, keyPrefix: "app:" });
    atEnd(() => client.disconnect());
    return body(client, (...args) => getOrLoad(client, ...args));
  });
}

const fail = () => Promise.reject(new Error("the database is down"));

testWithClient("many callers cause one load, and a DEL or a tag causes another", async (client, get) => {
  let loads = 0;
  const page = () => get("page", async () => `row ${++loads}`, { tags: ["rows"] });
  assert.deepEqual(new Set(await Promise.all(range(100).map(page))), new Set(["row 1"]));
  assert.equal(await client.del("page"), 1);
  assert.equal(await page(), "row 2");
  await client.call("CACHE.INVALIDATE", "TAG", "rows");
  assert.equal(await page(), "row 3");
});

testWithClient("a missing row is remembered until its tag is invalidated", async (client, get) => {
  assert.equal(await get("page", async () => undefined, { tags: ["rows"] }), null);
  assert.match(await client.info("stats"), /absent_marks:1/);
  await client.call("CACHE.INVALIDATE", "TAG", "rows");
  assert.equal(await get("page", async () => "new"), "new");
});

testWithClient("a failing load leaves no lease, and the stale value is served", async (client, get) => {
  await assert.rejects(get("cold", fail), /down/);
  await get("page", async () => "old");
  await client.pexpire("page", 1);
  await waitUntil(async () => (await client.exists("page")) === 0);
  assert.deepEqual(await Promise.all(range(3).map(() => get("page", fail))), ["old", "old", "old"]);
  assert.match(await client.info("stats"), /leases_active:0/);
  await waitUntil(async () => (await get("page", async () => "new")) === "new");
});

testWithClient("a full server still gives the loaded value", async (client, get) => {
  const load = () => client.config("SET", "maxmemory", 1).then(() => "row");
  assert.deepEqual([await get("page", load), await get("page", load)], ["row", "row"]);
  assert.match(await client.info("stats"), /leases_active:0/);
});
