// Prints the median time, in milliseconds, that guarding adds to a run with one tool call, in each framework.
// It also prints what the same two requests take on a bare socket, which is the service's share of that.
import { once } from "node:events";
import { connect } from "node:net";

import { tool as langChainTool } from "@langchain/core/tools";
import type { StructuredToolInterface } from "@langchain/core/tools";
import type { FunctionTool } from "@openai/agents";
import { Agent, Runner, tool as agentsTool } from "@openai/agents";
import { generateText, stepCountIs, tool as aiTool } from "ai";
import * as ai from "quarantine-client/ai";
import * as langGraph from "quarantine-client/langgraph";
import * as agents from "quarantine-client/openai-agents";

import * as aiDriver from "./drivers/ai.ts";
import { schema } from "./drivers/driver.ts";
import { graphOf } from "./drivers/langgraph.ts";
import * as agentsDriver from "./drivers/openai-agents.ts";
import { quarantine, token, url } from "./service.ts";

const warmUp = 300;
const rounds = Number(process.argv[2]);
const scope = { context: crypto.randomUUID(), user: "u1" };
const options = { server: "mail", name: "read", readOnly: true, scope };
const args = { to: "u1@example.com", body: "Hello." };
const turns = [[{ tool: "read", args }]];

/** Returns 1 KB that the service has not seen before. */
const execute = () => crypto.randomUUID() + " and then some more words".repeat(40);

const { hostname, host, port } = new URL(url);
const socket = connect({ host: hostname, port: Number(port), noDelay: true });

async function post(path: string, members: object): Promise<string> {
  const body = JSON.stringify({ context: scope.context, ...members });
  const headers = `Host: ${host}\r\nAuthorization: Bearer ${token}\r\nQuarantine-User: ${scope.user}`;
  socket.write(`POST ${path} HTTP/1.1\r\n${headers}\r\nContent-Length: ${String(body.length)}\r\n\r\n${body}`);
  const reply = String(await once(socket, "data"));
  const call = /"call":"(\w+)".*}\s*$/s.exec(reply)?.[1];
  if (call === undefined) {
    throw new Error(reply);
  }
  return call;
}

async function bareRequests() {
  const call = await post("/v1/gate", { server: "mail", tool: "read", arguments: args, read_only: true });
  await post("/v1/admit", { source: "mail/read", call, text: execute() });
}

type Run = () => Promise<unknown>;

/** Returns a run without the guard, and one with it. */
function pair<Tool>(own: Tool, guarded: Tool, prepare: (tool: Tool) => Run): [() => Run, () => Run] {
  return [() => prepare(own), () => prepare(guarded)];
}

const forAi = aiTool({ inputSchema: schema, execute });
const forAgents = agentsTool({ name: "read", description: "", parameters: schema, execute });
const forLangGraph = langChainTool(execute, { name: "read", description: "", schema });
const guardedForAgents = agents.guard(forAgents, quarantine, options);
const runner = new Runner();

const pairs = {
  service: pair(() => Promise.resolve(), bareRequests, (run) => run),
  ai: pair<object>(forAi, ai.guard(forAi, quarantine, options), (read) => {
    const model = aiDriver.mockModel(turns);
    const tools = { read: read as typeof forAi };
    return () => generateText({ model, tools, prompt: "Go.", stopWhen: stepCountIs(2) });
  }),
  "openai-agents": pair<FunctionTool<unknown, typeof schema>>(forAgents, guardedForAgents, (read) => {
    const agent = new Agent({ name: "reader", model: agentsDriver.mockModel(turns), tools: [read] });
    return () => runner.run(agent, "Go.");
  }),
  langgraph: pair<StructuredToolInterface>(forLangGraph, langGraph.guard(forLangGraph, quarantine, options), (read) => {
    const { graph } = graphOf([read], turns);
    return () => graph.invoke({ messages: ["Go."] });
  }),
};

async function time(run: Run): Promise<number> {
  const start = performance.now();
  await run();
  return performance.now() - start;
}

const medians: Record<string, number | undefined> = {};
for (const [name, [plain, guarded]] of Object.entries(pairs)) {
  const added: number[] = [];
  for (let round = 0; round < warmUp + rounds; round++) {
    const without = await time(plain());
    added.push((await time(guarded())) - without);
  }
  medians[name] = added.slice(warmUp).sort((a, b) => a - b)[Math.floor(rounds / 2)];
}
socket.end();
console.log(JSON.stringify(medians));
