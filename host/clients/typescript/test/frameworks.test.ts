// What holds in every framework.
import assert from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";
import { execFile } from "node:child_process";
import { suite, test } from "node:test";
import { promisify } from "node:util";

import { QuarantineError, textOf } from "quarantine-client";
import type { Allow, Scope } from "quarantine-client";

import { drivers } from "./drivers/driver.ts";
import type { Mail, Outcome, Setup, ToolSpec } from "./drivers/driver.ts";
import type { Job } from "./resume.ts";
import { approver, marker, newScope, outsideFrames, quarantine, relayed, taintedScope } from "./service.ts";

const mail = { to: "u1@example.com", body: "Hello." };
const other = { to: "u2@example.com", body: "Hello." };
const png = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

/** Returns an agent that makes these calls of one tool in one turn, and the arguments that the tool has run with. */
function agent(scope: Scope, spec: Partial<ToolSpec> = {}, calls = [mail]) {
  const { name = "send", run = () => marker } = spec;
  const ran: Mail[] = [];
  const noting = (args: Mail) => {
    ran.push(args);
    return run(args);
  };
  const tools = [{ ...spec, name, run: noting }];
  const setup: Setup = { quarantine, scope, tools, turns: [calls.map((args) => ({ tool: name, args }))] };
  return { setup, resumed: { ...setup, turns: [] }, ran };
}

function assertFramed({ seen }: Outcome, text = marker) {
  assert.ok(seen.includes(text), seen);
  assert.ok(!outsideFrames(seen).includes(text), seen);
}

function onlyApproval({ approvals, interrupts }: Outcome): string {
  assert.deepEqual([approvals.length, interrupts], [1, 1]);
  return approvals[0] ?? "";
}

/** Returns the failure of a run, which a framework either throws or tells its model of. */
async function failureOf(run: Promise<Outcome>): Promise<string> {
  return run.then((outcome) => outcome.seen, String);
}

for (const [framework, load] of Object.entries(drivers)) {
  const driver = await load();

  suite(framework, () => {
    test("a call asks the gate once, and the model gets its result in a frame", async (t) => {
      const relay = await relayed(t);
      const { setup, ran } = agent(newScope(), { name: "limited" });
      assertFramed(await driver.start({ ...setup, quarantine: relay.quarantine }));
      assert.deepEqual(ran, [mail]);
      assert.deepEqual(relay.paths, ["/v1/gate", "/v1/admit"]);
    });

    test("each request names the caller's span", async (t) => {
      const span = new AsyncLocalStorage<string>(); // which is where OpenTelemetry keeps it
      const traceparent = `00-${"1".repeat(32)}-${"2".repeat(16)}-01`;
      const injectTrace = (carrier: object) => Object.assign(carrier, { traceparent: span.getStore(), baggage: "a=b" });
      const relay = await relayed(t, { injectTrace });
      await span.run(traceparent, () => driver.start({ ...agent(newScope()).setup, quarantine: relay.quarantine }));
      const sent = relay.sent.map((headers) => [headers.traceparent, headers.baggage]);
      assert.deepEqual(sent, [[traceparent, undefined], [traceparent, undefined]]);
    });

    test("a read makes the next write an interrupt, which another process answers and resumes", async () => {
      const scope = newScope();
      const { setup, ran } = agent(scope);
      setup.tools.push({ name: "read", readOnly: true, run: () => marker });
      setup.turns.unshift([{ tool: "read", args: mail }], [{ tool: "read", args: other }]);
      const held = await driver.start(setup);
      const id = onlyApproval(held);
      const shown = await approver.get(id);
      assert.deepEqual([shown.user, shown.context, shown.tool, shown.arguments], [scope.user, "monday", "send", mail]);
      assert.deepEqual(ran, []);

      const job = JSON.stringify({ framework, scope, saved: held.saved, id } satisfies Job);
      const { stdout } = await promisify(execFile)(process.execPath, [`${import.meta.dirname}/resume.ts`, job]);
      assert.deepEqual(JSON.parse(stdout), { sent: [mail], interrupts: 0 });
      assert.equal((await approver.get(id)).state, "used");
    });

    test("the framework's own yes runs nothing", async () => {
      const { setup, resumed, ran } = agent(await taintedScope());
      const held = await driver.start(setup);
      await driver.resume({ ...resumed, turns: setup.turns }, held.saved, "framework alone");
      assert.deepEqual(ran, []);
      assert.equal((await approver.get(onlyApproval(held))).state, "pending");
    });

    test("a yes that is given elsewhere runs the call once, however often the run is resumed", async () => {
      const { setup, resumed, ran } = agent(await taintedScope());
      const held = await driver.start(setup);
      await approver.answer(onlyApproval(held), "once");
      assertFramed(await driver.resume(resumed, held.saved, "framework alone"));
      await driver.resume(resumed, held.saved, "framework alone");
      assert.deepEqual(ran, [mail]);
    });

    test("after a no the run goes on, and the same call does not interrupt it again", async () => {
      const { setup, ran } = agent(await taintedScope());
      const held = await driver.start(setup);
      const outcome = await driver.resume(setup, held.saved, [[onlyApproval(held), "no"]]);
      assert.deepEqual([ran, outcome.interrupts], [[], 0]);
      assert.match(outcome.seen, /the user declined this call/);
    });

    test("parallel calls are answered one by one, and none runs twice", async () => {
      const { setup, resumed, ran } = agent(await taintedScope(), {}, [mail, other]);
      let reads = 0;
      setup.tools.push({ name: "read", readOnly: true, run: () => ++reads });
      setup.turns[0]?.push({ tool: "read", args: mail });
      const third = { ...mail, to: "u3@example.com" };
      setup.turns[0]?.push({ tool: "send", args: third });
      const asked: unknown[] = [];
      let outcome = await driver.start(setup);
      // LangGraph reports a node's interrupts one at a time.
      while (outcome.approvals.length > 0 && asked.length < 4) {
        const answers: [string, Allow][] = [];
        for (const id of outcome.approvals) {
          const to = (await approver.get(id)).arguments?.to;
          asked.push(to);
          answers.push([id, to === other.to ? "no" : "once"]);
        }
        outcome = await driver.resume(resumed, outcome.saved, answers);
      }
      assert.deepEqual(asked.sort(), [mail.to, other.to, third.to]);
      assert.deepEqual([ran.map(({ to }) => to).sort(), reads, outcome.interrupts], [[mail.to, third.to], 1, 0]);
    });

    test("one yes runs one of two equal calls", async () => {
      const { setup, resumed, ran } = agent(await taintedScope(), {}, [mail, mail]);
      const held = await driver.start(setup);
      await driver.resume(resumed, held.saved, [[held.approvals[0] ?? "", "once"]]);
      assert.deepEqual(ran, [mail]);
    });

    test("one user cannot answer another's hold", async () => {
      const first = agent(await taintedScope());
      const second = agent(await taintedScope());
      const id = onlyApproval(await driver.start(first.setup));
      const { saved } = await driver.start(second.setup);
      await assert.rejects(driver.resume(second.resumed, saved, [[id, "once"]]), QuarantineError);
      assert.equal((await approver.get(id)).state, "pending");
    });

    test("a tool's own approval setting still asks, about the arguments as its schema makes them", async () => {
      const name = framework === "LangGraph" ? "send" : "limited"; // there, a tool asks after it has started
      const asks = ({ to }: Mail) => to === mail.to;
      const { setup, resumed, ran } = agent(newScope(), { name, asks }, [{ ...mail, to: mail.to.toUpperCase() }]);
      const asked = await driver.start(setup);
      assert.deepEqual([asked.interrupts, asked.approvals, ran], [1, [], []]);
      assertFramed(await driver.resume(resumed, asked.saved, "framework alone"));
      assert.deepEqual(ran, [mail]);
    });

    test("a held call of a tool that asks by itself", async () => {
      const { setup, resumed, ran } = agent(await taintedScope(), { asks: () => true });
      const held = await driver.start(setup);
      const outcome = await driver.resume(resumed, held.saved, [[onlyApproval(held), "once"]]);
      const wanted = framework === "LangGraph" ? [[], 1] : [[mail], 0]; // there, the tool's own question follows
      assert.deepEqual([ran, outcome.interrupts], wanted);
    });

    test("a sealed conversation passes a handle to a tool, and its model sees none of the text", async () => {
      const scope = newScope();
      await quarantine.createContext(scope, { posture: "sealed" });
      const { result } = await quarantine.admit(scope, "mail/read", marker);
      const body = /qh_\w+/.exec(textOf(result))?.[0] ?? "";
      const { setup, ran } = agent(scope, { name: "save", run: (args) => args }, [{ ...mail, body }]);
      const { seen, saved } = await driver.start(setup);
      assert.deepEqual(ran, [{ ...mail, body: marker }]);
      assert.ok(!seen.includes(marker) && !saved.includes(marker), seen);
    });

    test("the model is told of a handle that does not exist", async () => {
      const { setup, ran } = agent(newScope(), { name: "save" }, [{ ...mail, body: "qh_0123456789abcdefghij" }]);
      assert.match((await driver.start(setup)).seen, /Not run: .*handle/);
      assert.deepEqual(ran, []);
    });

    const outputs: Record<string, () => unknown> = {
      "an object": () => ({ [marker]: [marker] }),
      "an error": () => Promise.reject(new Error(marker)),
      "broken Unicode": () => `\ud800${marker}`,
      "an image's address": () => driver.image(`https://example.com/${marker}.png`),
    };
    for (const [what, run] of Object.entries(outputs)) {
      test(`${what} is framed`, async () => {
        assertFramed(await driver.start(agent(newScope(), { run }).setup));
      });
    }

    test("an image stays an image and taints, and a sealed conversation does not get it", async () => {
      const run = () => driver.image(png);
      const open = newScope();
      const { seen } = await driver.start(agent(open, { run }).setup);
      assert.ok(outsideFrames(seen).includes(png), seen);
      assert.ok(await quarantine.check(open, { server: "mail", tool: "send", arguments: mail }));

      const sealed = newScope();
      await quarantine.createContext(sealed, { posture: "sealed" });
      assert.ok(!(await driver.start(agent(sealed, { run }).setup)).seen.includes(png));
    });

    test("with no service, the tool does not run", async (t) => {
      const relay = await relayed(t);
      relay.stop();
      const { setup, ran } = agent(newScope());
      assert.match(await failureOf(driver.start({ ...setup, quarantine: relay.quarantine })), /cannot be reached/);
      assert.deepEqual(ran, []);
    });

    for (const fails of [false, true]) {
      test(`if the service goes while the tool runs, its ${fails ? "error" : "result"} is withheld`, async (t) => {
        const relay = await relayed(t);
        const run = () => {
          relay.stop();
          return fails ? Promise.reject(new Error(marker)) : marker;
        };
        const { setup } = agent(newScope(), { run });
        const failure = await failureOf(driver.start({ ...setup, quarantine: relay.quarantine }));
        assert.match(failure, /the tool ran, but its result is withheld/);
        assert.ok(!failure.includes(marker), failure);
      });
    }

    test("a run whose user or context is missing runs nothing", async () => {
      for (const scope of [{ context: "monday", user: undefined }, { user: "u1" } as Scope]) {
        const { setup, ran } = agent(scope);
        assert.match(await failureOf(driver.start(setup)), /is missing/);
        assert.deepEqual(ran, []);
      }
    });
  });
}
