// ioredis's Sentinel client follows a failover.

import assert from "node:assert/strict";
import { once } from "node:events";
import { Redis } from "ioredis";
import { range, testWithServers, waitUntil } from "./server.js";

testWithServers("a write made while the primary is dead reaches the new one", async (start, atEnd) => {
  const connect = (options) => {
    const client = new Redis(options);
    atEnd(() => client.disconnect());
    return client;
  };
  const primary = await start("repl-diskless-sync-delay 0");
  const place = `${primary.address.host} ${primary.address.port}`;
  const replica = await start(`replicaof ${place}`);
  const watchers = await Promise.all(
    range(3).map(() => start(`sentinel monitor m ${place} 2`, ["--sentinel"])),
  );
  const sentinels = watchers.map(({ address }) => address);
  const direct = sentinels.map(connect);
  const askAll = (...words) => Promise.all(direct.map((sentinel) => sentinel.call(...words)));
  await waitUntil(async () =>
    (await askAll("INFO")).every((info) => info.includes("slaves=1,sentinels=3")),
  );
  const client = connect({ sentinels, name: "m", failoverDetector: true, maxRetriesPerRequest: null });
  // Each attempt on the dead primary is an error event.
  client.on("error", () => {});
  assert.equal(await client.incr("count"), 1);
  assert.equal(await client.wait(1, 0), 1);

  primary.child.kill("SIGKILL");
  await once(primary.child, "close");
  await askAll("SENTINEL", "SET", "m", "down-after-milliseconds", 1500);
  assert.equal(await client.incr("count"), 2);
  assert.match(await client.info(), new RegExp(`tcp_port:${replica.address.port}\\b`));
});
