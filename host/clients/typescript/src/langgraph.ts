// LangGraph.
import { ToolMessage } from "@langchain/core/messages";
import type { ContentBlock } from "@langchain/core/messages";
import { DynamicStructuredTool } from "@langchain/core/tools";
import type { StructuredToolInterface, ToolRunnableConfig } from "@langchain/core/tools";
import { getConfig, interrupt, isGraphInterrupt, task } from "@langchain/langgraph";

import type { Allow, Approver } from "./approver.ts";
import { isAllText, isRecord, mediaBlock, partOf, textBlock, textOf } from "./content.ts";
import type { Block, ToolResult } from "./content.ts";
import { QuarantineError } from "./error.ts";
import { Guard, waits } from "./guard.ts";
import type { GuardOptions } from "./guard.ts";
import { distinct } from "./hold.ts";
import type { Hold } from "./hold.ts";
import type { Arguments, Quarantine } from "./quarantine.ts";

/** Returns a tool that runs only if the service allows it, and whose output is what the service admits. */
export function guard(
  tool: StructuredToolInterface,
  quarantine: Quarantine,
  options: GuardOptions<ToolRunnableConfig>,
): StructuredToolInterface {
  const link = new Guard(quarantine, tool.name, options);

  async function runGuarded(config: ToolRunnableConfig, toolCallId: string, input: unknown) {
    const call = await link.call(config, input);
    const decision = await call.decide();
    // This returns once for each value that the graph was resumed with. None of them is the service's yes.
    while (waits(decision)) {
      interrupt({ approval: decision.approval, tool: tool.name, arguments: input });
    }
    const runTool = async (args: Arguments) => {
      const toolCall = { type: "tool_call" as const, id: toolCallId, name: tool.name, args };
      // The run's callbacks and streams must see only the guarded tool, and so only what is admitted.
      const unobserved = { ...config, callbacks: [], configurable: getConfig().configurable };
      const message: unknown = await tool.invoke(toolCall, unobserved);
      if (!ToolMessage.isInstance(message)) {
        throw new QuarantineError("a guarded tool cannot return a Command, whose update the service would not see");
      }
      return outputOf(message); // a call has one result, so no artifact
    };
    return call.run(decision, runTool, isGraphInterrupt);
  }

  const { name, description, schema, returnDirect } = tool;
  return new DynamicStructuredTool({
    name,
    description,
    schema,
    returnDirect,
    async func(_input, _manager, config: ToolRunnableConfig = {}) {
      // A config that another tool hands on has that tool's call.
      const { id, args } = config.toolCall?.name === name ? config.toolCall : {};
      if (id === undefined) {
        throw new QuarantineError("invoke a guarded tool with a tool call, as ToolNode does");
      }
      // A node runs again when it is resumed. A task that has ended does not, so no call is made twice.
      const outcome = await task(`${name}_${id}`, () => runGuarded(config, id, args).catch(toolFailure))();
      if ("failure" in outcome) {
        throw new Error(outcome.failure);
      }
      const status = outcome.isError ? "error" : "success";
      return new ToolMessage({ name, tool_call_id: id, status, content: contentOf(outcome) });
    },
  });
}

/** Picks the held calls out of a run's interrupts. Those of one node's parallel calls come one at a time. */
export function holds(interrupts: readonly { id?: string; value?: unknown }[]): Hold[] {
  const found = interrupts.flatMap(({ id = "", value }) => {
    const isHold = isRecord(value) && typeof value.approval === "string" && isRecord(value.arguments);
    return isHold ? ({ ...value, id } as Hold) : [];
  });
  return distinct(found);
}

/**
 * Gives a person's answer to the service, and returns the input that resumes the graph. That is null: a resumed call
 * asks the gate again, and a value could be taken for the answer to a tool's own question.
 */
export async function answer(hold: Hold, approver: Approver, allow: Allow): Promise<null> {
  await approver.answer(hold.approval ?? "", allow);
  return null;
}

/** What a task throws ends the whole graph, but a tool's error is for its node to handle. */
function toolFailure(thrown: unknown): { failure: string } {
  if (thrown instanceof Error && !(thrown instanceof QuarantineError) && !isGraphInterrupt(thrown)) {
    return { failure: thrown.message };
  }
  throw thrown;
}

function outputOf({ content, status }: ToolMessage): string | ToolResult {
  const isError = status === "error";
  if (typeof content === "string") {
    return isError ? { content: [textBlock(content)], isError } : content;
  }
  return { content: content.map(blockOf), isError };
}

function blockOf(block: ContentBlock): Block {
  const url = isRecord(block.image_url) ? block.image_url.url : block.image_url;
  const media = mediaBlock(block.data ?? url, block.mimeType ?? block.mime_type);
  return media ?? textBlock(block.type === "text" ? block.text : block);
}

function contentOf(result: ToolResult): string | ContentBlock[] {
  if (isAllText(result)) {
    return textOf(result);
  }
  return result.content.map(partOf).map((part) => {
    if ("text" in part) {
      return { type: "text", ...part };
    }
    return { type: part.mimeType.startsWith("image/") ? "image" : "file", ...part };
  });
}
