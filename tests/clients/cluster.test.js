// ioredis's cluster client, while redis-cli moves slots under it.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { Cluster, Redis } from "ioredis";
import { freePort, range, testWithServers, waitUntil } from "./server.js";

const manage = (...words) => promisify(execFile)("redis-cli", ["--cluster", ...words, "--cluster-yes"]);

testWithServers("resharding loses no write and shows no old value", async (start, atEnd) => {
  const lines = "cluster-enabled yes\nshards 3\nspread always\ncluster-port";
  const servers = await Promise.all(range(3).map(async () => start(`${lines} ${await freePort()}`)));
  const addresses = servers.map(({ address }) => address);
  const names = addresses.map(({ host, port }) => `${host}:${port}`);
  const nodes = addresses.map((address) => new Redis(address));
  atEnd(() => nodes.forEach((node) => node.disconnect()));
  const askAll = (...words) => Promise.all(nodes.map((node) => node.call(...words)));
  await manage("create", ...names);
  await waitUntil(async () => (await askAll("CLUSTER", "INFO")).every((info) => info.includes("state:ok")));

  const client = new Cluster(addresses);
  atEnd(() => client.disconnect());
  const keys = range(500).map((number) => `key:${number}`);
  let [rounds, isMoved] = [0, false];
  const countOnce = async (key) => {
    assert.equal(await client.incr(key), rounds);
    assert.equal(await client.get(key), String(rounds));
  };
  const round = async () => {
    const isLast = isMoved;
    rounds += 1;
    await Promise.all(keys.map(countOnce));
    return isLast;
  };
  await round();
  const [target] = await askAll("CLUSTER", "MYID");
  const moving = manage("reshard", names[0], "--cluster-from", "all", "--cluster-to", target, "--cluster-slots", "200");
  await Promise.all([moving.finally(() => (isMoved = true)), waitUntil(round)]);
  assert.equal((await askAll("DBSIZE")).reduce((sum, size) => sum + size), keys.length);
});
