/** A block of an MCP tool result. */
export type Block =
  | { type: "text"; text: string }
  | { type: "image" | "audio"; data: string; mimeType: string }
  | { type: "resource"; resource: { uri: string; mimeType?: string; text?: string; blob?: string } }
  | { type: "resource_link"; uri: string; name: string };

/** An MCP tool result. */
export interface ToolResult {
  content: Block[];
  isError?: boolean;
}

/** A block as a model takes it: text, or bytes in base64. */
export type Part = { text: string } | { data: string; mimeType: string };

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Returns a string as it is, and any other value as JSON. */
export function stringOf(value: unknown): string {
  return typeof value === "string" ? value : JSON.stringify(value ?? null);
}

export function textBlock(value: unknown): Block {
  return { type: "text", text: stringOf(value).toWellFormed() };
}

export function errorResult(text: string): ToolResult {
  return { content: [textBlock(text)], isError: true };
}

/**
 * Returns the block for bytes, base64 or a data URL, and nothing for any other value. The service never sees what
 * is behind a web address or a file id, so the model must get those as text, which its provider does not follow.
 */
export function mediaBlock(source: unknown, mediaType: unknown): Block | undefined {
  let data = source instanceof ArrayBuffer ? new Uint8Array(source) : source;
  let mimeType = mediaType;
  if (data instanceof Uint8Array) {
    data = Buffer.from(data).toString("base64");
  }
  if (typeof data !== "string") {
    return undefined;
  }
  const prefix = /^data:([^;,]+);base64,/.exec(data);
  const base64 = data.slice(prefix?.[0].length);
  mimeType = prefix?.[1] ?? mimeType;
  if (typeof mimeType !== "string" || /[^A-Za-z0-9+/=]/.test(base64)) {
    return undefined;
  }
  if (mimeType.startsWith("image/")) {
    return { type: "image", data: base64, mimeType };
  }
  return { type: "resource", resource: { uri: "tool:file", mimeType, blob: base64 } };
}

export function partOf(block: Block): Part {
  if (block.type === "text") {
    return { text: block.text };
  }
  if (block.type === "image" || block.type === "audio") {
    return { data: block.data, mimeType: block.mimeType };
  }
  if (block.type === "resource" && block.resource.blob !== undefined) {
    return { data: block.resource.blob, mimeType: block.resource.mimeType ?? "application/octet-stream" };
  }
  return { text: JSON.stringify(block) };
}

export function isAllText(result: ToolResult): boolean {
  return result.content.every((block) => block.type === "text");
}

/** Returns a result's text blocks, one to a line. */
export function textOf(result: ToolResult): string {
  return result.content.flatMap((block) => (block.type === "text" ? [block.text] : [])).join("\n");
}
