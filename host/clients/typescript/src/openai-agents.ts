// OpenAI Agents.
import { getCurrentTrace, mcpToFunctionTool, withCustomSpan } from "@openai/agents-core";
import type {
  Agent,
  AgentOutputType,
  FunctionTool,
  MCPServer,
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
import { Guard, isServiceTool, scopeOf } from "./guard.ts";
import type { GuardOptions } from "./guard.ts";
import { answerAmong, distinct, holdOf } from "./hold.ts";
import type { Hold, Interrupted } from "./hold.ts";
import type { Endpoint, Quarantine } from "./quarantine.ts";

/** A run that was interrupted, in this process or in another. */
export type State<Context> = Pick<
  RunState<Context, Agent<Context, AgentOutputType>>,
  "_context" | "getInterruptions" | "approve" | "reject"
>;

/** Each guarded tool's guard, by its approval step, which a copy of the tool keeps. */
const guards = new WeakMap<object, Guard<never>>();

/** The scope that each MCP client was given. */
const clientScopes = new WeakMap<MCPServer, unknown>();

/** Returns a tool that runs only if the service allows it, and whose output is what the service admits. */
export function guard<Context, Parameters extends ToolInputParameters, Result>(
  tool: FunctionTool<Context, Parameters, Result>,
  quarantine: Quarantine,
  options: GuardOptions<RunContext<Context>>,
): FunctionTool<Context, Parameters> {
  const link = new Guard(quarantine, tool.name, options);
  const extract = (tool as FunctionTool<Context, Parameters>).customDataExtractor;
  const guarded: FunctionTool<Context, Parameters> = {
    ...(tool as FunctionTool<Context, Parameters>),
    // Admitted text does not fit the tool's schema, which the tool's own invoke still checks.
    outputSchema: undefined,
    errorFunction: undefined,
    // Its result is saved with the run, so it gets the model's input, in which handles are not replaced.
    customDataExtractor: extract && ((call) => extract({ ...call, input: parseObject(call.toolCall.arguments) })),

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
      const runTool = async (args: unknown) => {
        return outputOf(await untraced(() => tool.invoke(run, JSON.stringify(args), details)));
      };
      const isAbort = (thrown: unknown) => details?.signal?.aborted === true && thrown === details.signal.reason;
      return modelOutputOf(await call.run(decision, runTool, isAbort));
    },
  };
  guards.set(guarded.needsApproval, link);
  return guarded;
}

/**
 * Returns the tools of a client that is connected to `endpoint`. Give the agent these, and not the client. The service
 * guards their calls. This puts each call in its run's conversation, and makes a hold an interruption.
 */
export async function guardMcp<Context>(
  client: MCPServer,
  endpoint: Endpoint,
  { scope }: Pick<GuardOptions<RunContext<Context>>, "scope">,
): Promise<FunctionTool<Context>[]> {
  if ((clientScopes.get(client) ?? scope) !== scope) {
    throw new QuarantineError("this client already has a scope; to share it among runs, give one scope function");
  }
  clientScopes.set(client, scope);
  const ownResolver = client.toolMetaResolver;
  client.toolMetaResolver = async (call) => {
    const meta = endpoint.meta(await scopeOf({ scope }, call.runContext as RunContext<Context>));
    return { ...(await ownResolver?.(call)), ...meta };
  };

  return (await client.listTools()).map((definition) => {
    const tool = mcpToFunctionTool(definition, client, false) as unknown as FunctionTool<Context>;
    if (isServiceTool(definition.name)) {
      return tool;
    }
    const link = new Guard(endpoint.quarantine, definition.name, { server: endpoint.server, scope });
    const needsApproval: typeof tool.needsApproval = async (run, input) => {
      const call = await link.call(run as RunContext<Context>, input);
      endpoint.meta(call.scope); // which refuses another user's run
      return (await call.approval()) !== undefined;
    };
    guards.set(needsApproval, link);
    return { ...tool, needsApproval };
  });
}

/** Returns what a run is interrupted for, with the id of each call's approval. */
export async function holds<Context>(state: State<Context>): Promise<Hold[]> {
  const found: Hold[] = [];
  for (const interruption of interruptionsOf(state)) {
    found.push(await holdOf(interruption));
  }
  return distinct(found);
}

/** Gives a person's answer to the service, and then to the state. Run the state again to go on. */
export async function answer<Context>(
  state: State<Context>,
  hold: Hold,
  approver: Approver,
  allow: Allow,
): Promise<void> {
  for (const { item } of await answerAmong(interruptionsOf(state), hold, approver, allow)) {
    if (allow === "no") {
      state.reject(item);
    } else {
      state.approve(item);
    }
  }
}

function interruptionsOf<Context>(state: State<Context>): (Interrupted & { item: RunToolApprovalItem })[] {
  return state.getInterruptions().map((item) => {
    const { rawItem } = item;
    const args = parseObject(item.arguments ?? "");
    const id = ("callId" in rawItem ? rawItem.callId : rawItem.id) ?? "";
    const call = () => args && guardOf(item)?.call(state._context as never, args);
    return { item, id, tool: item.name ?? "", arguments: args ?? {}, call };
  });
}

function guardOf({ agent, rawItem }: RunToolApprovalItem): Guard<never> | undefined {
  if (rawItem.type !== "function_call") {
    return undefined;
  }
  const named = agent.tools.filter((tool) => tool.type === "function").filter((tool) => tool.name === rawItem.name);
  const link = named.map((tool) => guards.get(tool.needsApproval)).find(Boolean);
  if (link !== undefined && named.length > 1) {
    throw new QuarantineError("give each guarded tool a name that no other tool of its agent has");
  }
  return link;
}

/** The SDK would put an error's own text on the tool's span. */
function untraced<Output>(invoke: () => Promise<Output>): Promise<Output> {
  return getCurrentTrace() ? withCustomSpan(invoke, { data: { name: "tool" }, disabled: true }) : invoke();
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
