// What only OpenAI Agents has.
import assert from "node:assert/strict";
import { test } from "node:test";

import { Agent, MCPServerStreamableHttp, run, setTraceProcessors, setTracingDisabled, tool } from "@openai/agents";
import type { RunContext, Span, SpanData } from "@openai/agents";
import { textOf } from "quarantine-client";
import type { Scope } from "quarantine-client";
import { answer, guard, guardMcp, holds } from "quarantine-client/openai-agents";
import { z } from "zod";

import { converse, mockModel } from "./drivers/openai-agents.ts";
import { approver, marker, newScope, outsideFrames, quarantine, taintedScope } from "./service.ts";

test("a streamed run is held, and resumed in the same process", async () => {
  let runs = 0;
  const own = tool({ name: "send", description: "", parameters: z.object({}), execute: () => ++runs });
  const tools = [guard(own, quarantine, { server: "mail", scope: await taintedScope() })];
  const agent = new Agent({ name: "mailer", model: mockModel([[{ tool: "send", args: {} }]]), tools });
  const held = await run(agent, "Go.", { stream: true });
  await held.completed;
  const [hold] = await holds(held.state);
  assert.equal(runs, 0);
  assert.ok(hold);
  await answer(held.state, hold, approver, "once");
  const resumed = await run(agent, held.state, { stream: true });
  await resumed.completed;
  assert.deepEqual([runs, resumed.finalOutput], [1, "Done."]);
});

test("a tool with an output schema is framed, and so is the error that ends its run", async () => {
  const call = (execute: () => Promise<{ text: string }>) => {
    const outputSchema = z.object({ text: z.string() });
    const own = tool({ name: "read", description: "", parameters: z.object({}), outputSchema, execute });
    const scope = newScope();
    const tools = [guard(own, quarantine, { server: "mail", scope })];
    return converse(tools, mockModel([[{ tool: "read", args: {} }]]), scope).then(({ seen }) => seen, String);
  };
  const result = await call(() => Promise.resolve({ text: marker }));
  const failure = await call(() => Promise.reject(new Error(marker)));
  for (const text of [result, failure]) {
    assert.ok(text.includes(marker) && !outsideFrames(text).includes(marker), text);
  }
});

test("neither a trace nor a saved run has a handle's text, or an error's", async (t) => {
  const spans: unknown[] = [];
  const ignore = () => Promise.resolve();
  const onSpanEnd = (span: Span<SpanData>) => Promise.resolve(void spans.push(span.toJSON()));
  const others = { onTraceStart: ignore, onTraceEnd: ignore, onSpanStart: ignore, shutdown: ignore };
  setTraceProcessors([{ ...others, forceFlush: ignore, onSpanEnd }]);
  setTracingDisabled(false);
  t.after(() => {
    setTracingDisabled(true);
  });
  const scope = newScope();
  await quarantine.createContext(scope, { posture: "sealed" });
  const body = /qh_\w+/.exec(textOf((await quarantine.admit(scope, "mail/read", marker)).result))?.[0] ?? "";
  const own = tool({
    name: "save",
    description: "",
    parameters: z.object({ body: z.string() }),
    execute: (input) => Promise.reject(new Error(input.body)),
    errorFunction: (_, error) => String(error),
    customDataExtractor: ({ input }) => ({ noted: input }),
  });
  const tools = [guard(own, quarantine, { server: "mail", scope })];
  const { saved } = await converse(tools, mockModel([[{ tool: "save", args: { body } }]]), scope);
  assert.ok(saved.includes("noted") && !saved.includes(marker), saved);
  const traced = JSON.stringify(spans);
  assert.ok(traced.includes(body) && !traced.includes(marker), traced);
});

test("runs that share an MCP connection keep their own contexts, and a hold there is an interruption", async (t) => {
  const tainted = await taintedScope();
  const endpoint = quarantine.endpoint("notes", { user: tainted.user });
  const server = new MCPServerStreamableHttp({ url: endpoint.url, requestInit: { headers: endpoint.headers } });
  await server.connect();
  t.after(() => server.close());
  const tools = await guardMcp(server, endpoint, { scope: ({ context }: RunContext<Scope>) => context });
  const add = () => mockModel([[{ tool: "add_note", args: { text: "a note" } }]]);

  const { saved, approvals, interrupts } = await converse(tools, add(), tainted);
  assert.equal(interrupts, 1);
  assert.match((await converse(tools, add(), { ...tainted, context: "tuesday" })).seen, /marker-noted/);
  assert.match((await converse(tools, mockModel([]), { saved, answers: "framework alone" })).seen, /Held, not run/);
  const resumed = await converse(tools, mockModel([]), { saved, answers: [[approvals[0] ?? "", "once"]] });
  assert.match(resumed.seen, /marker-noted/);
  await assert.rejects(converse(tools, add(), newScope()), /a connection for each user/);
  await assert.rejects(guardMcp(server, endpoint, { scope: tainted }), /already has a scope/);
});
