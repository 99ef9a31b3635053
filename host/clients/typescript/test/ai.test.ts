// What only the AI SDK has.
import assert from "node:assert/strict";
import { test } from "node:test";

import { createMCPClient } from "@ai-sdk/mcp";
import { convertToModelMessages, generateText, readUIMessageStream, streamText, tool, toUIMessageStream } from "ai";
import type { ModelMessage, UIMessage } from "ai";
import { answer, guard, guardMcp, holds } from "quarantine-client/ai";
import { z } from "zod";

import { approveInBrowser, converse, mockModel, opening } from "./drivers/ai.ts";
import { approver, marker, newScope, outsideFrames, quarantine, taintedScope } from "./service.ts";

const callOf = (name: string, args = {}) => mockModel([[{ tool: name, args }]]);

test("a streaming tool releases only its last output, admitted", async () => {
  const own = tool({
    inputSchema: z.object({}),
    async *execute() {
      yield "marker-early";
      yield await Promise.resolve(marker);
    },
  });
  const tools = { read: guard(own, quarantine, { server: "mail", name: "read", scope: newScope() }) };
  let sent = "";
  for await (const part of streamText({ model: callOf("read"), tools, messages: opening }).stream) {
    sent += JSON.stringify(part);
  }
  assert.ok(sent.includes(marker) && !outsideFrames(sent).includes(marker) && !sent.includes("marker-early"), sent);
});

test("a chat's messages, which pass through the browser, name the hold and resume it", async () => {
  const scope = await taintedScope();
  const own = tool({ inputSchema: z.object({}), execute: (): string => marker });
  const tools = { send: guard(own, quarantine, { server: "mail", name: "send", scope }) };
  const stream = toUIMessageStream(streamText({ model: callOf("send"), tools, messages: opening }));
  let asking: UIMessage | undefined;
  for await (const message of readUIMessageStream({ stream })) {
    asking = message;
  }
  assert.ok(asking);
  const [hold] = await holds({ tools, messages: await convertToModelMessages([asking], { tools }) });
  assert.ok(hold?.approval);
  await approver.forUser(scope.user).answer(hold.approval, "once");

  const call = { type: "tool-send", input: {} } as const;
  const earlier = { ...call, toolCallId: "1", state: "output-available", output: "from before the guard" } as const;
  const approval = { id: hold.id, approved: true };
  const clicked = { ...call, toolCallId: "2", state: "approval-responded", approval } as const;
  const messages = await convertToModelMessages([{ role: "assistant", parts: [earlier, clicked] }], { tools });
  const { seen } = await converse({ tools, messages }, mockModel([]), true);
  assert.ok(seen.includes(marker) && seen.includes(earlier.output), seen);
});

test("a run's toolApproval cannot pass a held call", async () => {
  const own = tool({ inputSchema: z.object({}), execute: (): string => marker });
  const tools = { send: guard(own, quarantine, { server: "mail", name: "send", scope: await taintedScope() }) };
  const result = await generateText({ model: callOf("send"), tools, prompt: "Go.", toolApproval: () => "approved" });
  assert.match(JSON.stringify(result.toolResults), /Held, not run/);
});

test("a schema's Date reaches the tool, and a Set, which the gate could not see into, does not", async () => {
  const ran: unknown[] = [];
  const call = (type: z.ZodType, value: unknown) => {
    const own = tool({ inputSchema: z.object({ value: type }), execute: (input) => ran.push(input.value) });
    const tools = { send: guard(own, quarantine, { server: "mail", name: "send", scope: newScope() }) };
    return generateText({ model: callOf("send", { value }), tools, prompt: "Go." });
  };
  await call(z.number().transform((time) => new Date(time)), 0);
  await assert.rejects(call(z.string().transform((to) => new Set([to])), "u1@example.com"), /must be JSON/);
  assert.deepEqual(ran, [new Date(0)]);
});

test("a hold at /mcp/NAME is an approval request, and the browser's yes is not enough", async (t) => {
  const scope = await taintedScope();
  const endpoint = quarantine.endpoint("notes", scope);
  const client = await createMCPClient({ transport: { type: "http", url: endpoint.url, headers: endpoint.headers } });
  t.after(() => client.close());
  await assert.rejects(guardMcp(client, quarantine.endpoint("notes", { user: scope.user })), /a context/);
  const tools = await guardMcp(client, endpoint);
  const paging = await converse({ tools, messages: opening }, callOf("quarantine_read", { handle: "qh_0" }));
  assert.equal(paging.interrupts, 0);
  const held = await converse({ tools, messages: opening }, callOf("add-note", { text: "a note" }));
  assert.equal(held.interrupts, 1);

  const clicked = approveInBrowser(JSON.parse(held.saved) as ModelMessage[]);
  assert.match((await converse({ tools, messages: clicked }, mockModel([]))).seen, /Held, not run/);
  const [hold] = await holds({ tools, messages: clicked });
  assert.ok(hold);
  const messages = await answer({ tools, messages: clicked }, hold, approver, "once");
  assert.deepEqual(await holds({ tools, messages }), []);
  assert.match((await converse({ tools, messages }, mockModel([]))).seen, /marker-noted/);
});

test("an answer is for the call that was shown, and not for its repeat or for other arguments", async () => {
  let runs = 0;
  const own = tool({ inputSchema: z.object({}), execute: () => ++runs });
  const tools = { send: guard(own, quarantine, { server: "mail", name: "send", scope: await taintedScope() }) };
  const chat = async (messages: ModelMessage[]) => {
    const { saved } = await converse({ tools, messages }, callOf("send"));
    return { tools, messages: JSON.parse(saved) as ModelMessage[] };
  };
  const first = await chat(opening);
  const [hold] = await holds(first);
  assert.ok(hold);
  await assert.rejects(answer(first, { ...hold, arguments: { to: "u2" } }, approver, "once"), /not interrupted/);
  const second = await chat(await answer(first, hold, approver, "once"));
  assert.deepEqual([runs, (await holds(second)).length], [1, 1]);
  await assert.rejects(answer(second, hold, approver, "once"), /not interrupted/);
});
