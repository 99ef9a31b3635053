import { generateText, stepCountIs, streamText, tool } from "ai";
import type { ModelMessage, ToolResultPart, ToolSet } from "ai";
import { convertArrayToReadableStream, MockLanguageModelV4 } from "ai/test";
import { answer, guard, holds } from "quarantine-client/ai";
import type { Conversation } from "quarantine-client/ai";
import { z } from "zod";

import { approver } from "../service.ts";
import { approvalsOf, holdFor, schema } from "./driver.ts";
import type { Driver, Outcome, Setup } from "./driver.ts";

const usage = {
  inputTokens: { total: 1, noCache: 1, cacheRead: 0, cacheWrite: 0 },
  outputTokens: { total: 1, text: 1, reasoning: 0 },
};

export function mockModel(script: { tool: string; args: object }[][]): MockLanguageModelV4 {
  const turns = [...script];
  const next = () => {
    const content = (turns.shift() ?? []).map(({ tool: toolName, args }) => {
      return { type: "tool-call" as const, toolCallId: crypto.randomUUID(), toolName, input: JSON.stringify(args) };
    });
    const unified = content.length > 0 ? ("tool-calls" as const) : ("stop" as const);
    return { content, finishReason: { unified, raw: undefined }, usage, warnings: [] };
  };
  return new MockLanguageModelV4({
    doGenerate: () => Promise.resolve(next()),
    doStream: () => {
      const { content, finishReason } = next();
      const finish = { type: "finish" as const, finishReason, usage };
      return Promise.resolve({ stream: convertArrayToReadableStream([...content, finish]) });
    },
  });
}

/** Is given to the model through `toModelOutput`. */
class Shown {
  output: ToolResultPart["output"];

  constructor(output: ToolResultPart["output"]) {
    this.output = output;
  }
}

function toolsOf({ quarantine, scope, tools }: Setup) {
  const guarded = tools.map(({ name, run, readOnly, asks }) => {
    const own = tool({
      inputSchema: schema,
      contextSchema: z.object({ scope: z.custom<Setup["scope"]>() }),
      // eslint-disable-next-line @typescript-eslint/no-deprecated -- tools that have it must keep it
      needsApproval: asks,
      execute: (mail) => run(mail),
      toModelOutput: ({ output }) => {
        return output instanceof Shown ? output.output : { type: "text", value: JSON.stringify(output) };
      },
    });
    return [name, guard(own, quarantine, { server: "mail", name, readOnly, scope: (context) => context.scope })];
  });
  return {
    tools: Object.fromEntries(guarded) as ToolSet,
    toolsContext: Object.fromEntries(tools.map(({ name }) => [name, { scope }])),
  };
}

export async function converse(conversation: Conversation, model: MockLanguageModelV4, streams = false) {
  const settings = { ...(conversation as Omit<Conversation, "toolsContext">), model, stopWhen: stepCountIs(9) };
  const failures: unknown[] = [];
  const onError = ({ error }: { error: unknown }) => void failures.push(error);
  const result = streams ? streamText({ ...settings, onError }) : await generateText(settings);
  const messages = [...conversation.messages, ...(await result.responseMessages)];
  if (failures.length > 0) {
    throw failures[0];
  }
  return {
    saved: JSON.stringify(messages),
    interrupts: (await result.finalStep).content.filter((part) => part.type === "tool-approval-request").length,
    approvals: approvalsOf(await holds({ ...conversation, messages })),
    seen: JSON.stringify((streams ? model.doStreamCalls : model.doGenerateCalls).at(-1)?.prompt),
  } satisfies Outcome;
}

/** Returns the messages as a browser sends them after a click on each request's "approve". */
export function approveInBrowser(messages: ModelMessage[]): ModelMessage[] {
  const content = messages
    .flatMap((message) => (message.role === "assistant" && typeof message.content !== "string" ? message.content : []))
    .filter((part) => part.type === "tool-approval-request")
    .map(({ approvalId }) => ({ type: "tool-approval-response" as const, approvalId, approved: true }));
  return [...messages, { role: "tool", content }];
}

export const opening: ModelMessage[] = [{ role: "user", content: "Go." }];

export const driver = (streams: boolean): Driver => ({
  start: (setup) => converse({ ...toolsOf(setup), messages: opening }, mockModel(setup.turns), streams),

  async resume(setup, saved, answers) {
    const tools = toolsOf(setup);
    let messages = JSON.parse(saved) as ModelMessage[];
    if (answers === "framework alone") {
      messages = approveInBrowser(messages);
    } else {
      for (const [id, allow] of answers) {
        const conversation = { ...tools, messages };
        messages = await answer(conversation, holdFor(await holds(conversation), id), approver, allow);
      }
    }
    return converse({ ...tools, messages }, mockModel(setup.turns), streams);
  },

  image(source) {
    const atAddress = URL.canParse(source) && { type: "url" as const, url: new URL(source) };
    const data = atAddress || { type: "data" as const, data: source };
    const file = { type: "file" as const, mediaType: "image/png", data };
    return new Shown({ type: "content", value: [file] });
  },
});
