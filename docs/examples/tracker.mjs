// A small issue tracker as an MCP server, for the triage bot. It keeps its issues in issues.json.
import { readFileSync, writeFileSync } from "node:fs";
import { McpServer, fromJsonSchema } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";

const load = () => JSON.parse(readFileSync("issues.json", "utf8"));
const say = (text) => ({ content: [{ type: "text", text }] });

function listUnlabelled() {
  return say(JSON.stringify(load().filter((issue) => !issue.label)));
}

function addLabel({ number, label }) {
  const issues = load();
  const issue = issues.find((issue) => issue.number === number);
  if (!issue) throw new Error(`there is no issue ${number}`);
  issue.label = label;
  writeFileSync("issues.json", JSON.stringify(issues, null, 2) + "\n");
  return say("labelled");
}

serveStdio(() => {
  const server = new McpServer({ name: "tracker", version: "1.0.0" });
  const inputSchema = fromJsonSchema({
    type: "object",
    properties: { number: { type: "integer" }, label: { type: "string" } },
    required: ["number", "label"],
  });
  server.registerTool("list_unlabelled", { annotations: { readOnlyHint: true } }, listUnlabelled);
  server.registerTool("add_label", { inputSchema }, addLabel);
  return server;
});
