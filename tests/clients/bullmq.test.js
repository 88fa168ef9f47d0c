// BullMQ, whose every operation is a Lua script on keys that it mostly does not declare.

import assert from "node:assert/strict";
import { FlowProducer, Queue, QueueEvents, Worker } from "bullmq";
import { range, testWithServer } from "./server.js";

function testWithQueue(name, body) {
  testWithServer(name, async (connection, atEnd) => {
    const own = (resource) => {
      atEnd(() => resource.close());
      return resource;
    };
    const events = own(new QueueEvents("jobs", { connection, lastEventId: "0" }));
    await body({
      queue: own(new Queue("jobs", { connection })),
      flows: () => own(new FlowProducer({ connection })),
      work: (run, concurrency = 1) => own(new Worker("jobs", run, { connection, concurrency })),
      result: (job) => job.waitUntilFinished(events),
    });
  });
}

testWithQueue("three workers run each job once", async ({ queue, work, result }) => {
  const ran = [];
  const square = async ({ data }) => {
    ran.push(data.number);
    return data.number ** 2;
  };
  range(3).forEach(() => work(square, 4));
  const jobs = await queue.addBulk(range(300).map((number) => ({ name: "job", data: { number } })));
  for (const job of jobs) {
    assert.equal(await result(job), job.data.number ** 2);
  }
  assert.deepEqual(ran.toSorted((a, b) => a - b), range(300));
  assert.equal(await queue.getCompletedCount(), 300);
});

testWithQueue("a delayed job waits for its time", async ({ queue, work, result }) => {
  work(async () => Date.now());
  const job = await queue.add("later", {}, { delay: 300 });
  assert.ok((await result(job)) >= job.timestamp + 300);
});

testWithQueue("a job is retried until its attempts run out", async ({ queue, work, result }) => {
  work(async ({ attemptsMade, data }) => {
    if (attemptsMade < data.failures) {
      throw new Error("not yet");
    }
    return attemptsMade;
  });
  const options = { attempts: 3, backoff: { type: "exponential", delay: 20 } };
  assert.equal(await result(await queue.add("flaky", { failures: 2 }, options)), 2);
  await assert.rejects(result(await queue.add("broken", { failures: 3 }, options)), /not yet/);
  assert.equal(await queue.getFailedCount(), 1);
});

testWithQueue("jobs run by priority, and then by age", async ({ queue, work, result }) => {
  // The largest priority makes a score of 16 digits, whose last ones hold the order of arrival.
  const priorities = { d: 2_097_151, b: 7, e: 2_097_151, a: 1, c: 7, f: 2_097_151 };
  const jobs = await queue.addBulk(
    Object.entries(priorities).map(([name, priority]) => ({ name, opts: { priority } })),
  );
  let order = "";
  work(async ({ name }) => (order += name));
  await Promise.all(jobs.map(result));
  assert.equal(order, "abcdef");
});

const countNodes = async (job) =>
  Object.values(await job.getChildrenValues()).reduce((total, value) => total + value, 1);

testWithQueue("a flow's parents get their children's results", async ({ flows, work, result }) => {
  range(2).forEach(() => work(countNodes, 2));
  const tree = (depth) => ({
    name: "node",
    queueName: "jobs",
    children: depth > 0 ? range(3).map(() => tree(depth - 1)) : undefined,
  });
  const { job } = await flows().add(tree(3));
  assert.equal(await result(job), 1 + 3 + 9 + 27);
});
