// LangGraph.
import { ToolMessage } from "@langchain/core/messages";
import type { ContentBlock } from "@langchain/core/messages";
import { DynamicStructuredTool } from "@langchain/core/tools";
import type { StructuredToolInterface, ToolRunnableConfig } from "@langchain/core/tools";
import { getConfig, interrupt, isGraphInterrupt, task } from "@langchain/langgraph";

import { isAllText, isRecord, mediaBlock, partOf, textBlock, textOf } from "./content.ts";
import type { Block, ToolResult } from "./content.ts";
import { QuarantineError } from "./error.ts";
import { Guard, waits } from "./guard.ts";
import type { GuardOptions } from "./guard.ts";
import type { Arguments, Quarantine } from "./quarantine.ts";

/** The value of the interrupt for a hold. Answer its approval, and resume the graph with `null`. */
export interface HoldInterrupt {
  approval: string;
  toolCallId: string;
}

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
      interrupt({ approval: decision.approval, toolCallId } satisfies HoldInterrupt);
    }
    let artifact: unknown;
    const runTool = async (args: Arguments) => {
      const toolCall = { type: "tool_call" as const, id: toolCallId, name: tool.name, args };
      const message: unknown = await tool.invoke(toolCall, { ...config, configurable: getConfig().configurable });
      if (!ToolMessage.isInstance(message)) {
        throw new QuarantineError("a guarded tool cannot return a Command, whose update the service would not see");
      }
      artifact = message.artifact;
      return outputOf(message);
    };
    const result = await call.run(decision, runTool, isGraphInterrupt);
    return { result, artifact };
  }

  const { name, description, schema, returnDirect } = tool;
  return new DynamicStructuredTool({
    name,
    description,
    schema,
    returnDirect,
    async func(_input, _manager, config: ToolRunnableConfig = {}) {
      const { id, args } = config.toolCall ?? {};
      if (id === undefined) {
        throw new QuarantineError("invoke a guarded tool with a tool call, as ToolNode does");
      }
      // A node runs again when it is resumed. A task that has ended does not, so no call is made twice.
      const outcome = await task(`${name}_${id}`, () => runGuarded(config, id, args).catch(toolFailure))();
      if ("failure" in outcome) {
        throw new Error(outcome.failure);
      }
      const { result, artifact } = outcome;
      const status = result.isError ? "error" : "success";
      return new ToolMessage({ name, tool_call_id: id, status, content: contentOf(result), artifact });
    },
  });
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
