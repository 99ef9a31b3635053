// What only LangGraph has.
import assert from "node:assert/strict";
import { test } from "node:test";

import { tool } from "@langchain/core/tools";
import { textOf } from "quarantine-client";
import { guard } from "quarantine-client/langgraph";
import { z } from "zod";

import { graphOf } from "./drivers/langgraph.ts";
import { marker, newScope, quarantine } from "./service.ts";

const schema = z.object({ to: z.string(), body: z.string() });

test("a sealed conversation's events and state have no handle's text, output or artifact", async () => {
  const scope = newScope();
  await quarantine.createContext(scope, { posture: "sealed" });
  const body = /qh_\w+/.exec(textOf((await quarantine.admit(scope, "mail/read", marker)).result))?.[0] ?? "";
  const own = tool((mail) => [mail.body, mail], { name: "save", schema, responseFormat: "content_and_artifact" });
  const tools = [guard(own, quarantine, { server: "mail", scope })];
  const { graph } = graphOf(tools, [[{ tool: "save", args: { to: "u1", body } }]]);
  let events = "";
  for await (const event of graph.streamEvents({ messages: ["Go."] }, { version: "v2" })) {
    events += JSON.stringify(event);
  }
  assert.match(events, /on_tool_end.*qh_/);
  assert.ok(!events.includes(marker), events);
});

test("a tool that hands its config to a guarded one does not run it with its own arguments", async () => {
  const ran: unknown[] = [];
  const own = tool((mail) => ran.push(mail), { name: "send", schema });
  const send = guard(own, quarantine, { server: "mail", scope: newScope() });
  const outer = tool((_, config) => send.invoke({ to: "u1", body: "" }, config), { name: "outer", schema });
  const { graph, seen } = graphOf([outer], [[{ tool: "outer", args: { to: "u2", body: "" } }]]);
  await graph.invoke({ messages: ["Go."] });
  assert.deepEqual(ran, []);
  assert.match(seen(), /with a tool call/);
});
