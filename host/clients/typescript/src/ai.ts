// The Vercel AI SDK.
import type { ModelMessage, Tool, ToolCallPart, ToolResultPart, ToolSet } from "ai";

import type { Allow, Approver } from "./approver.ts";
import { errorResult, isAllText, isRecord, mediaBlock, partOf, stringOf, textBlock, textOf } from "./content.ts";
import type { Block, ToolResult } from "./content.ts";
import { QuarantineError } from "./error.ts";
import { Guard, isServiceTool } from "./guard.ts";
import type { GuardOptions } from "./guard.ts";
import { answerAmong, distinct, holdOf } from "./hold.ts";
import type { Hold, Interrupted } from "./hold.ts";
import type { Endpoint, Quarantine } from "./quarantine.ts";

type ModelOutput = ToolResultPart["output"];
type ModelPart = Extract<ModelOutput, { type: "content" }>["value"][number];

/** What `generateText` or `streamText` is given, with the messages that it has answered so far. */
export interface Conversation {
  tools: ToolSet;
  messages: ModelMessage[];
  toolsContext?: Record<string, unknown>;
}

/** A tool of this SDK does not know its name. A `scope` function gets the tool's entry of `toolsContext`. */
export type Options<Context> = GuardOptions<Context> & { name: string };

interface ApprovalOptions<Context> {
  toolCallId: string;
  messages: ModelMessage[];
  context: Context;
}

/** The one way for a tool to ask by itself. The SDK prefers `toolApproval`, which each run has to be given. */
interface Asking {
  needsApproval?: boolean | ((input: unknown, options: ApprovalOptions<unknown>) => boolean | PromiseLike<boolean>);
}

/** Each guarded tool's guard, by its approval step, which a copy of the tool keeps. */
const guards = new WeakMap<object, Guard<never>>();

/** Returns a tool that runs only if the service allows it, and whose output is what the service admits. */
export function guard<Input, Output, Context>(
  tool: Tool<Input, Output, Context>,
  quarantine: Quarantine,
  options: Options<NoInfer<Context>>,
): Tool<Input, ToolResult, Context> {
  const { execute, toModelOutput } = tool as Tool<unknown, unknown, Context>;
  if (execute === undefined || tool.type === "provider") {
    throw new QuarantineError("only a tool of your own, with an execute function, can be guarded");
  }
  const link = new Guard(quarantine, options.name, options);
  const needsApproval = async (input: Input, run: ApprovalOptions<Context>) => {
    const call = await link.call(run.context, input);
    return call.interrupts({ owner: input as object, callId: run.toolCallId }, await asksItself(tool, input, run));
  };
  guards.set(needsApproval, link);

  const guarded: object = Object.assign({}, tool as object, {
    needsApproval,
    outputSchema: undefined,
    toModelOutput: ({ output }: { output: unknown }) => modelOutputOf(resultIn(output)),
    async execute(input: Input, run: Parameters<typeof execute>[1]): Promise<ToolResult> {
      const { toolCallId, abortSignal } = run;
      const call = await link.call(run.context, input);
      const decision = await call.decision({ owner: input as object, callId: toolCallId });
      const runTool = async (args: unknown) => {
        const output = await lastOutput(execute.call(tool, args, run));
        // It gets the model's own input, in which handles are not replaced, as it would without a guard.
        return toModelOutput ? outputOf(await toModelOutput({ toolCallId, input, output })) : stringOf(output);
      };
      return call.run(decision, runTool, (thrown) => abortSignal?.aborted === true && thrown === abortSignal.reason);
    },
  });
  return guarded as Tool<Input, ToolResult, Context>;
}

/**
 * Returns the tools of a client that is connected to `endpoint`. The service guards their calls, and this makes a
 * hold an approval request. The SDK's client cannot send `_meta`, so the endpoint must be one conversation's.
 */
export async function guardMcp(client: { tools(): PromiseLike<object> }, endpoint: Endpoint): Promise<ToolSet> {
  const { quarantine, server, owner } = endpoint;
  if (owner.context === undefined) {
    throw new QuarantineError("give the endpoint a context, and open a connection for each conversation");
  }
  const scope = { ...owner, context: owner.context };
  const tools = Object.entries((await client.tools()) as ToolSet).map(([name, tool]) => {
    if (isServiceTool(name)) {
      return [name, tool];
    }
    const link = new Guard<unknown>(quarantine, name, { server, scope });
    const needsApproval = async (input: unknown, run: ApprovalOptions<unknown>) => {
      const call = await link.call(run.context, input);
      return (await call.approval()) !== undefined || asksItself(tool, input, run);
    };
    guards.set(needsApproval, link);
    return [name, Object.assign({}, tool, { needsApproval })];
  });
  return Object.fromEntries(tools) as ToolSet;
}

/** Returns what the conversation is interrupted for. A hold's `id` is that of the SDK's approval request. */
export async function holds(conversation: Conversation): Promise<Hold[]> {
  const found: Hold[] = [];
  for (const request of requestsOf(conversation)) {
    const hold = await holdOf(request);
    if (hold.approval !== null || !request.responded) {
      found.push(hold);
    }
  }
  return distinct(found);
}

/** Gives a person's answer to the service, and returns the messages with the same answer for the SDK. */
export async function answer(
  conversation: Conversation,
  hold: Hold,
  approver: Approver,
  allow: Allow,
): Promise<ModelMessage[]> {
  const requests = await answerAmong(requestsOf(conversation), hold, approver, allow);
  const responses = requests.map(({ id }) => {
    return { type: "tool-approval-response" as const, approvalId: id, approved: allow !== "no" };
  });
  const { messages } = conversation;
  const last = messages.at(-1);
  if (last?.role !== "tool") {
    return [...messages, { role: "tool", content: responses }];
  }
  // The SDK reads responses only in the last message, and takes the first for each request.
  const answered = new Set(requests.map((request) => request.id));
  const others = last.content.filter((part) => part.type === "tool-result" || !answered.has(part.approvalId));
  return messages.with(-1, { ...last, content: [...others, ...responses] });
}

/** Returns the approval requests for calls that have no result yet. */
function requestsOf({ tools, messages, toolsContext }: Conversation): (Interrupted & { responded: boolean })[] {
  const calls = new Map<string, ToolCallPart>();
  const requests = new Map<string, ToolCallPart | undefined>();
  const responded = new Set<string>();
  for (const { content } of messages) {
    for (const part of typeof content === "string" ? [] : content) {
      if (part.type === "tool-call") {
        calls.set(part.toolCallId, part);
      } else if (part.type === "tool-result") {
        calls.delete(part.toolCallId);
      } else if (part.type === "tool-approval-request") {
        requests.set(part.approvalId, calls.get(part.toolCallId));
      } else if (part.type === "tool-approval-response") {
        responded.add(part.approvalId);
      }
    }
  }
  return [...requests].flatMap(([id, asked]) => {
    if (asked === undefined || calls.get(asked.toolCallId) !== asked) {
      return [];
    }
    const { toolName: tool, input } = asked;
    const step = (tools[tool] as Asking | undefined)?.needsApproval;
    const link = typeof step === "function" ? guards.get(step) : undefined;
    const call = () => link?.call(toolsContext?.[tool] as never, input);
    return { id, tool, arguments: isRecord(input) ? input : {}, call, responded: responded.has(id) };
  });
}

async function asksItself(tool: object, input: unknown, run: ApprovalOptions<unknown>) {
  const { needsApproval = false } = tool as Asking;
  return typeof needsApproval === "function" ? needsApproval(input, run) : needsApproval;
}

/** Drops a streaming tool's earlier outputs. A chat keeps them in its messages, from where a model could get one. */
async function lastOutput(result: unknown): Promise<unknown> {
  if (typeof result !== "object" || result === null || !(Symbol.asyncIterator in result)) {
    return result;
  }
  let last: unknown;
  for await (const output of result as AsyncIterable<unknown>) {
    last = output;
  }
  return last;
}

function outputOf(output: ModelOutput): string | ToolResult {
  switch (output.type) {
    case "text":
    case "json":
      return stringOf(output.value);
    case "error-text":
    case "error-json":
      return errorResult(stringOf(output.value));
    case "execution-denied":
      return errorResult(output.reason ?? "The call was denied.");
    case "content":
      return { content: output.value.map(blockOf) };
  }
}

function blockOf(part: ModelPart): Block {
  const { text, data, mediaType } = part as { text?: string; data?: string | { data?: unknown }; mediaType?: string };
  return mediaBlock(typeof data === "object" ? data.data : data, mediaType) ?? textBlock(text ?? part);
}

/** A stored chat may hold outputs from before its tool was guarded. */
function resultIn(output: unknown): ToolResult {
  const isResult = isRecord(output) && Array.isArray(output.content);
  return isResult ? (output as unknown as ToolResult) : { content: [textBlock(output)] };
}

function modelOutputOf(result: ToolResult): ModelOutput {
  if (isAllText(result)) {
    return { type: result.isError ? "error-text" : "text", value: textOf(result) };
  }
  const value = result.content.map(partOf).map((part) => {
    if ("text" in part) {
      return { type: "text" as const, text: part.text };
    }
    return { type: "file" as const, data: { type: "data" as const, data: part.data }, mediaType: part.mimeType };
  });
  return { type: "content", value };
}
