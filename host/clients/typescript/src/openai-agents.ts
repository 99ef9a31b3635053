// OpenAI Agents.
import type {
  Agent,
  AgentOutputType,
  FunctionTool,
  RunContext,
  RunState,
  RunToolApprovalItem,
  ToolCallOutputContent,
  ToolInputParameters,
} from "@openai/agents-core";
import { prepareFunctionToolInput } from "@openai/agents-core/utils/internal";

import type { Allow, Approver } from "./approver.ts";
import { parseObject } from "./connection.ts";
import { isAllText, isRecord, mediaBlock, partOf, stringOf, textBlock, textOf } from "./content.ts";
import type { Block, ToolResult } from "./content.ts";
import { QuarantineError } from "./error.ts";
import { answerHolds, findHolds, Guard } from "./guard.ts";
import type { GuardedCall, GuardOptions, Hold } from "./guard.ts";
import type { Quarantine } from "./quarantine.ts";

/** A run that was interrupted, in this process or in another. */
export type State<Context> = Pick<
  RunState<Context, Agent<Context, AgentOutputType>>,
  "_context" | "getInterruptions" | "approve" | "reject"
>;

interface Asking {
  name: string;
  needsApproval: (run: RunContext, input: never, callId?: string) => Promise<boolean>;
}

/** Each guarded tool's guard, by its approval step, which a copy of the tool keeps. */
const guards = new WeakMap<object, Guard<never>>();

/** Returns a tool that runs only if the service allows it, and whose output is what the service admits. */
export function guard<Context, Parameters extends ToolInputParameters, Result>(
  tool: FunctionTool<Context, Parameters, Result>,
  quarantine: Quarantine,
  options: GuardOptions<RunContext<Context>>,
): FunctionTool<Context, Parameters> {
  const link = new Guard(quarantine, tool.name, options);
  const guarded: FunctionTool<Context, Parameters> = {
    ...(tool as FunctionTool<Context, Parameters>),
    // Admitted text does not fit the tool's schema, which the tool's own invoke still checks.
    outputSchema: undefined,
    errorFunction: undefined,

    async needsApproval(run, input, callId) {
      // The runner applies a schema only for a tool's own invoke, and the tool's setting expects that to be done.
      const parsed = prepareFunctionToolInput(tool, JSON.stringify(input))?.result;
      const toolAsks = await tool.needsApproval(run, parsed?.success ? (parsed.value as typeof input) : input, callId);
      const call = await link.call(run as RunContext<Context>, input);
      return call.interrupts({ owner: run, callId }, toolAsks);
    },

    async invoke(run, input, details) {
      const call = await link.call(run, parseObject(input));
      const decision = await call.decision({ owner: run, callId: details?.toolCall?.callId });
      const runTool = async (args: unknown) => outputOf(await tool.invoke(run, JSON.stringify(args), details));
      const isAbort = (thrown: unknown) => details?.signal?.aborted === true && thrown === details.signal.reason;
      return modelOutputOf(await call.run(decision, runTool, isAbort));
    },
  };
  guards.set(guarded.needsApproval, link);
  return guarded;
}

/**
 * Makes a hold on a tool from the service's `/mcp/NAME` an interruption. The service guards that tool itself,
 * and this does not: any other tool needs `guard`.
 */
export function interruptOnHold<Context, McpTool extends Asking>(
  tool: McpTool,
  quarantine: Quarantine,
  options: GuardOptions<RunContext<Context>>,
): McpTool {
  const link = new Guard(quarantine, tool.name, options);
  const needsApproval: Asking["needsApproval"] = async (run, input, callId) => {
    const call = await link.call(run as RunContext<Context>, input);
    return (await call.approval()) !== undefined || tool.needsApproval(run, input, callId);
  };
  guards.set(needsApproval, link);
  return { ...tool, needsApproval };
}

/** Returns the run's interruptions that wait for the service's yes, each with its approval's id. */
export function holdsOf<Context>(state: State<Context>): Promise<Hold<RunToolApprovalItem>[]> {
  return findHolds(state.getInterruptions(), ({ agent, rawItem }): Promise<GuardedCall> | undefined => {
    if (rawItem.type !== "function_call") {
      return undefined;
    }
    const named = agent.tools.filter((tool) => tool.type === "function").filter((tool) => tool.name === rawItem.name);
    const link = named.map((tool) => guards.get(tool.needsApproval)).find(Boolean);
    if (link !== undefined && named.length > 1) {
      throw new QuarantineError("give each guarded tool a name that no other tool of its agent has");
    }
    const args = parseObject(rawItem.arguments);
    return args && link?.call(state._context as never, args);
  });
}

/** Gives a person's answer to the service, and the same answer to the run, which can then be resumed. */
export async function answer<Context>(
  approver: Approver,
  state: State<Context>,
  id: string,
  allow: Allow,
): Promise<void> {
  for (const interruption of await answerHolds(approver, await holdsOf(state), id, allow)) {
    if (allow === "no") {
      state.reject(interruption);
    } else {
      state.approve(interruption);
    }
  }
}

/** The runner takes an output for content only if all of it is text, images and files. */
function outputOf(output: unknown): string | ToolResult {
  const blocks = (Array.isArray(output) ? output : [output]).map(blockOf);
  const isContent = blocks.length > 0 && blocks.every((block) => block !== undefined);
  return isContent ? { content: blocks } : stringOf(output);
}

function blockOf(item: unknown): Block | undefined {
  if (!isRecord(item)) {
    return undefined;
  }
  if (item.type === "text" && typeof item.text === "string") {
    return textBlock(item.text);
  }
  if (item.type !== "image" && item.type !== "file") {
    return undefined;
  }
  const source = item[item.type] ?? item;
  const { data, url, mediaType, mimeType } = isRecord(source) ? source : { ...item, data: source };
  return mediaBlock(data ?? url, mediaType ?? mimeType) ?? textBlock(item);
}

function modelOutputOf(result: ToolResult): string | ToolCallOutputContent[] {
  if (isAllText(result)) {
    return textOf(result);
  }
  return result.content.map(partOf).map((part): ToolCallOutputContent => {
    if ("text" in part) {
      return { type: "text", text: part.text };
    }
    const media = { data: part.data, mediaType: part.mimeType };
    const isImage = part.mimeType.startsWith("image/");
    return isImage ? { type: "image", image: media } : { type: "file", file: { ...media, filename: "file" } };
  });
}
