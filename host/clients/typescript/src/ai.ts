// The Vercel AI SDK.
import type { ModelMessage, Tool, ToolApprovalRequest, ToolCallPart, ToolResultPart, ToolSet } from "ai";

import type { Allow, Approver } from "./approver.ts";
import { errorResult, isAllText, isRecord, mediaBlock, partOf, stringOf, textBlock, textOf } from "./content.ts";
import type { Block, ToolResult } from "./content.ts";
import { QuarantineError } from "./error.ts";
import { answerHolds, findHolds, Guard } from "./guard.ts";
import type { GuardedCall, GuardOptions, Hold } from "./guard.ts";
import type { Quarantine } from "./quarantine.ts";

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
 * Makes a hold on a tool from the service's `/mcp/NAME` an approval request. The service guards that tool itself,
 * and this does not: any other tool needs `guard`.
 */
export function interruptOnHold<McpTool extends Tool>(
  tool: McpTool,
  quarantine: Quarantine,
  options: Options<unknown>,
): McpTool {
  const link = new Guard(quarantine, options.name, options);
  const needsApproval = async (input: unknown, run: ApprovalOptions<unknown>) => {
    const call = await link.call(run.context, input);
    return (await call.approval()) !== undefined || asksItself(tool, input, run);
  };
  guards.set(needsApproval, link);
  return Object.assign({}, tool, { needsApproval });
}

/** Returns the conversation's approval requests that wait for the service's yes, each with its approval's id. */
export function holdsOf({ tools, messages, toolsContext }: Conversation): Promise<Hold<ToolApprovalRequest>[]> {
  const calls = new Map<string, ToolCallPart>();
  const requests: ToolApprovalRequest[] = [];
  for (const { content } of messages) {
    for (const part of typeof content === "string" ? [] : content) {
      if (part.type === "tool-call") {
        calls.set(part.toolCallId, part);
      } else if (part.type === "tool-result") {
        calls.delete(part.toolCallId);
      } else if (part.type === "tool-approval-request") {
        requests.push(part);
      }
    }
  }
  return findHolds(requests, ({ toolCallId }): Promise<GuardedCall> | undefined => {
    const call = calls.get(toolCallId);
    const step = call && (tools[call.toolName] as Asking | undefined)?.needsApproval;
    if (call === undefined || typeof step !== "function") {
      return undefined;
    }
    return guards.get(step)?.call(toolsContext?.[call.toolName] as never, call.input);
  });
}

/** Gives a person's answer to the service, and returns the messages with the same answer for the SDK. */
export async function answer(
  approver: Approver,
  conversation: Conversation,
  id: string,
  allow: Allow,
): Promise<ModelMessage[]> {
  const requests = await answerHolds(approver, await holdsOf(conversation), id, allow);
  const responses = requests.map(({ approvalId }) => {
    return { type: "tool-approval-response" as const, approvalId, approved: allow !== "no" };
  });
  const { messages } = conversation;
  const last = messages.at(-1);
  if (last?.role !== "tool") {
    return [...messages, { role: "tool", content: responses }];
  }
  // The SDK reads responses only in the last message, and takes the first for each request.
  const answered = new Set(requests.map((request) => request.approvalId));
  const others = last.content.filter((part) => part.type === "tool-result" || !answered.has(part.approvalId));
  return messages.with(-1, { ...last, content: [...others, ...responses] });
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
