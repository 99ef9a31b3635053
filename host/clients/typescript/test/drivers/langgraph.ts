import { deserialize, serialize } from "node:v8";

import { AIMessage } from "@langchain/core/messages";
import { tool } from "@langchain/core/tools";
import type { StructuredToolInterface } from "@langchain/core/tools";
import { Command, interrupt, MemorySaver, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { ToolNode, toolsCondition } from "@langchain/langgraph/prebuilt";
import type { Scope } from "quarantine-client";
import { answer, guard, holds } from "quarantine-client/langgraph";

import { approver } from "../service.ts";
import { approvalsOf, schema } from "./driver.ts";
import type { Driver, Mail, Outcome, Setup } from "./driver.ts";

function toolsOf({ quarantine, tools }: Setup): StructuredToolInterface[] {
  return tools.map(({ name, run, readOnly, asks }) => {
    const execute = (mail: Mail) => {
      if (asks?.(mail)) {
        interrupt({});
      }
      return run(mail);
    };
    return guard(tool(execute, { name, description: name, schema }), quarantine, {
      server: "mail",
      readOnly,
      scope: (config) => config.configurable?.scope as Scope,
    });
  });
}

/** Returns an agent's graph, whose model is a script, and a function that returns what the model was last given. */
export function graphOf(tools: StructuredToolInterface[], script: Setup["turns"], checkpointer?: MemorySaver) {
  const turns = [...script];
  let given: typeof MessagesAnnotation.State.messages = [];
  const model = ({ messages }: typeof MessagesAnnotation.State) => {
    given = messages;
    const calls = (turns.shift() ?? []).map((call) => ({ id: crypto.randomUUID(), name: call.tool, args: call.args }));
    return { messages: [new AIMessage({ content: "", tool_calls: calls })] };
  };
  const graph = new StateGraph(MessagesAnnotation)
    .addNode("model", model)
    .addNode("tools", new ToolNode(tools))
    .addEdge(START, "model")
    .addConditionalEdges("model", toolsCondition)
    .addEdge("tools", "model")
    .compile({ checkpointer });
  return { graph, seen: () => JSON.stringify(given.map((message) => message.content)) };
}

async function converse(setup: Setup, saver: MemorySaver, input: { messages: string[] } | Command | null) {
  const { graph, seen } = graphOf(toolsOf(setup), setup.turns, saver);
  const config = { configurable: { thread_id: "1", scope: setup.scope } };
  const result = await graph.invoke(input as Parameters<typeof graph.invoke>[0], config);
  const { __interrupt__: all = [] } = result as { __interrupt__?: { id: string }[] };
  return {
    saved: serialize({ storage: saver.storage, writes: saver.writes }).toString("base64"),
    interrupts: new Set(all.map(({ id }) => id)).size,
    approvals: approvalsOf(holds(all)),
    seen: seen(),
  } satisfies Outcome;
}

export const driver: Driver = {
  start: (setup) => converse(setup, new MemorySaver(), { messages: ["Go."] }),

  async resume(setup, saved, answers) {
    const saver = Object.assign(new MemorySaver(), deserialize(Buffer.from(saved, "base64")) as object);
    if (answers === "framework alone") {
      return converse(setup, saver, new Command({ resume: true }));
    }
    for (const [id, allow] of answers) {
      const hold = { id: "", approval: id, tool: "", arguments: {} };
      await answer(hold, approver.forUser(setup.scope.user ?? ""), allow);
    }
    return converse(setup, saver, null);
  },

  image: (source) => [{ type: "image", mimeType: "image/png", [URL.canParse(source) ? "url" : "data"]: source }],
};
