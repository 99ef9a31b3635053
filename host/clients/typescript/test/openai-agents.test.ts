// What only OpenAI Agents has.
import assert from "node:assert/strict";
import { test } from "node:test";

import { Agent, MCPServerStreamableHttp, mcpToFunctionTool, run, tool } from "@openai/agents";
import type { Scope } from "quarantine-client";
import { answer, guard, holdsOf, interruptOnHold } from "quarantine-client/openai-agents";
import { z } from "zod";

import { converse, mockModel } from "./drivers/openai-agents.ts";
import { approver, marker, newScope, outsideFrames, quarantine, taintedScope, url } from "./service.ts";

test("a streamed run is held, and resumed in the same process", async () => {
  let runs = 0;
  const own = tool({ name: "send", description: "", parameters: z.object({}), execute: () => ++runs });
  const tools = [guard(own, quarantine, { server: "mail", scope: await taintedScope() })];
  const agent = new Agent({ name: "mailer", model: mockModel([[{ tool: "send", args: {} }]]), tools });
  const held = await run(agent, "Go.", { stream: true });
  await held.completed;
  const [hold] = await holdsOf(held.state);
  assert.equal(runs, 0);
  await answer(approver, held.state, hold?.approval ?? "", "once");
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

test("runs that share an MCP connection keep their own contexts, and a hold there is an interruption", async (t) => {
  const tainted = await taintedScope();
  const server = new MCPServerStreamableHttp({
    url: `${url}/mcp/notes`,
    requestInit: { headers: quarantine.headers({ user: tainted.user }) },
    toolMetaResolver: ({ runContext }) => ({ "quarantine/context": (runContext.context as Scope).context }),
  });
  await server.connect();
  t.after(() => server.close());
  const tools = (await server.listTools()).map((definition) => {
    return interruptOnHold(mcpToFunctionTool(definition, server, false), quarantine, {
      server: "notes",
      name: definition.name,
      scope: ({ context }) => context as Scope,
    });
  });
  const add = () => mockModel([[{ tool: "add_note", args: { text: "a note" } }]]);

  const { saved, approvals, interrupts } = await converse(tools, add(), tainted);
  assert.equal(interrupts, 1);
  assert.match((await converse(tools, add(), { ...tainted, context: "tuesday" })).seen, /marker-noted/);
  assert.match((await converse(tools, mockModel([]), { saved, answers: "framework alone" })).seen, /Held, not run/);
  const resumed = await converse(tools, mockModel([]), { saved, answers: [[approvals[0] ?? "", "once"]] });
  assert.match(resumed.seen, /marker-noted/);
});
