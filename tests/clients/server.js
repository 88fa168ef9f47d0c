// A server for each test, run from the binary that SHARDINE_SERVER names.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";

const HOST = "127.0.0.1";
const PORT_ATTEMPTS = 5;
const PATIENCE_MS = 60_000;

export async function freePort() {
  const listener = createServer().listen(0, HOST);
  await once(listener, "listening");
  const { port } = listener.address();
  await once(listener.close(), "close");
  return port;
}

async function start(dir, lines, options) {
  assert.ok(process.env.SHARDINE_SERVER, "SHARDINE_SERVER must name the server's binary");
  let log = "";
  for (let attempt = 0; attempt < PORT_ATTEMPTS; attempt++) {
    const port = await freePort();
    await writeFile(join(dir, "server.conf"), lines);
    const args = ["server.conf", "--port", port, "--bind", HOST, ...options];
    const child = spawn(resolve(process.env.SHARDINE_SERVER), args, { cwd: dir });
    const exit = once(child, "close");
    const ready = new Promise((announce) => {
      for (const output of [child.stdout, child.stderr]) {
        output.on("data", (text) => (log += text).includes("Ready to accept") && announce(true));
      }
    });
    if (await Promise.race([ready, exit.then(() => false)])) {
      return { child, exit, port };
    }
  }
  throw new Error(`the server did not start:\n${log}`);
}

/**
 * A test whose body gets a function that starts a server from the lines of a file and options, and
 * one that takes what to do at its end.
 */
export function testWithServers(name, body) {
  test(name, { timeout: PATIENCE_MS }, async (context) => {
    const root = await mkdtemp(join(tmpdir(), "shardine-"));
    const [servers, endings] = [[], []];
    context.after(async () => {
      await Promise.allSettled(endings.map((end) => end()));
      servers.forEach(({ child }) => child.kill("SIGKILL"));
      await Promise.all(servers.map(({ exit }) => exit));
      await rm(root, { recursive: true });
    });
    const startServer = async (lines = "", options = []) => {
      const server = await start(await mkdtemp(join(root, "server-")), lines, options);
      servers.push(server);
      return { child: server.child, address: { host: HOST, port: server.port } };
    };
    await body(startServer, (end) => endings.push(end));
  });
}

/** Likewise, but the body gets the `{ host, port }` of one server. */
export function testWithServer(name, body) {
  testWithServers(name, async (startServer, atEnd) => body((await startServer()).address, atEnd));
}

/** For a condition that nothing announces. */
export async function waitUntil(condition) {
  const deadline = Date.now() + PATIENCE_MS;
  while (!(await condition())) {
    assert.ok(Date.now() < deadline, "the condition never held");
    await setTimeout(10);
  }
}

export const range = (length) => Array.from({ length }, (_, index) => index);
