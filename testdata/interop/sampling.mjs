// Asks about a listing with an official client that lends a real model by sampling, for TestModelBySampling.
// Usage: sampling.mjs CLIENT MODEL_URL ASK_ARGUMENTS COMMAND...
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { Client as Client2 } from "@modelcontextprotocol/client";
import { StdioClientTransport as Stdio2 } from "@modelcontextprotocol/client/stdio";
import { Client as Client1 } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as Stdio1 } from "@modelcontextprotocol/sdk/client/stdio.js";
import { CreateMessageRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const [version, modelURL, question, command, ...args] = process.argv.slice(2);
const old = version === "1.x";
const info = { name: "sampling", version: "1" };
const capabilities = { sampling: {} };
const client = old ? new Client1(info, { capabilities }) : new Client2(info, { capabilities, versionNegotiation: { mode: "auto" } });

client.setRequestHandler(old ? CreateMessageRequestSchema : "sampling/createMessage", async ({ params }) => {
  assert.equal(params.tools, undefined);
  assert.equal(params.includeContext ?? "none", "none");
  const messages = params.messages.map(({ role, content }) => ({ role, content: content.text }));
  messages.unshift({ role: "system", content: params.systemPrompt });
  const body = JSON.stringify({ messages, temperature: params.temperature, max_tokens: params.maxTokens });
  const { model, choices } = await (await fetch(`${modelURL}/chat/completions`, { method: "POST", body })).json();
  const stopReason = choices[0].finish_reason === "length" ? "maxTokens" : "endTurn";
  return { model, stopReason, role: "assistant", content: { type: "text", text: choices[0].message.content } };
});

const issues = JSON.parse(readFileSync("issues.json", "utf8"));
async function call(name, input) {
  const request = { name, arguments: input };
  const options = { timeout: 600_000 };
  const result = await (old ? client.callTool(request, undefined, options) : client.callTool(request, options));
  const whole = JSON.stringify(result);
  assert.ok(!result.isError, whole);
  for (const { title } of issues) assert.ok(!whole.includes(title), whole);
  return result.content[0].text;
}

let revision;
const transport = new (old ? Stdio1 : Stdio2)({ command, args, env: process.env });
if (old) transport.setProtocolVersion = (agreed) => (revision = agreed);
await client.connect(transport);
if (!old) revision = client.getNegotiatedProtocolVersion();
const { tools } = await client.listTools();
assert.ok(tools.some(({ name }) => name === "quarantine_ask"));

const [handle] = /qh_[0-9a-z]+/.exec(await call("list_unlabelled", {}));
const ask = () => call("quarantine_ask", { ...JSON.parse(question), handle });
const components = await ask();
assert.equal(await ask(), components);
console.log(JSON.stringify({ revision, components: JSON.parse(components) }));
await client.close();
