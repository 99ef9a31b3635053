// What only the AI SDK has.
import assert from "node:assert/strict";
import { test } from "node:test";

import { createMCPClient } from "@ai-sdk/mcp";
import { convertToModelMessages, generateText, readUIMessageStream, streamText, tool, toUIMessageStream } from "ai";
import type { ModelMessage, Tool, UIMessage } from "ai";
import { answer, guard, holdsOf, interruptOnHold } from "quarantine-client/ai";
import { z } from "zod";

import { approveInBrowser, converse, mockModel, opening } from "./drivers/ai.ts";
import { approver, marker, newScope, outsideFrames, quarantine, taintedScope, url } from "./service.ts";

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
  const [hold] = await holdsOf({ tools, messages: await convertToModelMessages([asking], { tools }) });
  assert.ok(hold);
  await approver.answer(hold.approval, "once", { user: scope.user });

  const call = { type: "tool-send", input: {} } as const;
  const earlier = { ...call, toolCallId: "1", state: "output-available", output: "from before the guard" } as const;
  const approval = { id: hold.interrupt.approvalId, approved: true };
  const clicked = { ...call, toolCallId: hold.interrupt.toolCallId, state: "approval-responded", approval } as const;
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
  const transport = { type: "http" as const, url: `${url}/mcp/notes`, headers: quarantine.headers(scope) };
  const client = await createMCPClient({ transport });
  t.after(() => client.close());
  // The two packages pin different versions of their shared types.
  const add = (await client.tools())["add-note"] as Tool;
  const tools = { add: interruptOnHold(add, quarantine, { server: "notes", name: "add-note", scope }) };
  const held = await converse({ tools, messages: opening }, callOf("add", { text: "a note" }));
  assert.equal(held.interrupts, 1);

  const clicked = approveInBrowser(JSON.parse(held.saved) as ModelMessage[]);
  assert.match((await converse({ tools, messages: clicked }, mockModel([]))).seen, /Held, not run/);
  const messages = await answer(approver, { tools, messages: clicked }, held.approvals[0] ?? "", "once");
  assert.match((await converse({ tools, messages }, mockModel([]))).seen, /marker-noted/);
});
