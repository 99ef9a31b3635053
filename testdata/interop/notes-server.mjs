// A server on the official 2.x package, which speaks both eras, for clients.mjs.
import { setTimeout as sleep } from "node:timers/promises";
import { McpServer, acceptedContent, fromJsonSchema, inputRequired } from "@modelcontextprotocol/server";
import { InMemoryTaskStore, TasksExtension } from "@modelcontextprotocol/server/ext/tasks";
import { serveStdio } from "@modelcontextprotocol/server/stdio";

const say = (text) => ({ content: [{ type: "text", text }] });
const object = (name, type) => ({ type: "object", properties: { [name]: { type } } });
const annotations = { readOnlyHint: true };
const form = inputRequired.elicit({ message: "Its name?", requestedSchema: object("name", "string") });

serveStdio(() => {
  const store = new InMemoryTaskStore();
  const tasks = new TasksExtension(store, { defaultPollIntervalMs: 20 });
  const server = new McpServer({ name: "notes", version: "1.0.0" }, { capabilities: { logging: {}, resources: { subscribe: true } }, extensions: [tasks] });

  server.registerTool("count", { annotations, outputSchema: fromJsonSchema(object("n", "integer")) }, () => ({ content: [], structuredContent: { n: 3 } }));
  server.registerTool("save", {}, ({ mcpReq: { inputResponses: got, requestState } }) => {
    if (got) return say(`${requestState()}: ${acceptedContent(got, "form").name}, ${got.sample.content.text}, ${got.roots.roots[0].name}`);
    const sample = inputRequired.createMessage({ maxTokens: 5, messages: [{ role: "user", content: { type: "text", text: "a title" } }] });
    return inputRequired({ requestState: "half", inputRequests: { form, sample, roots: inputRequired.listRoots() } });
  });

  let onCancel;
  const cancelled = new Promise((resolve) => (onCancel = resolve));
  server.registerTool("wait", { annotations, inputSchema: fromJsonSchema(object("steps", "integer")) }, async ({ steps }, { mcpReq }) => {
    mcpReq.signal.addEventListener("abort", onCancel);
    for (let progress = 1; progress <= steps && !mcpReq.signal.aborted; progress++) {
      await mcpReq.notify({ method: "notifications/progress", params: { progressToken: mcpReq._meta.progressToken, progress } });
      await sleep(200);
    }
    return say("done");
  });
  server.registerTool("cancelled", { annotations }, async ({ mcpReq }) => {
    await cancelled;
    await mcpReq.log("info", "it was cancelled");
    return say("yes");
  });
  server.registerTool("touch", { annotations }, async () => {
    server.sendToolListChanged();
    await server.server.sendResourceUpdated({ uri: "notes://1" });
    return say("touched");
  });
  server.registerTool("later", { annotations }, async (context) => {
    const task = await tasks.create(context);
    const work = store.handle(task.taskId);
    work.requireInput({ form }).then((got) => work.complete(say(got.form.action)), () => {});
    return task;
  });

  server.registerPrompt("greet", {}, () => ({ messages: [{ role: "user", content: { type: "text", text: "hello" } }] }));
  server.registerResource("note", "notes://1", {}, ({ href }) => ({ contents: [{ uri: href, text: "a note" }] }));
  server.server.setRequestHandler("resources/list", ({ params }) =>
    params?.cursor ? { resources: [{ uri: "notes://2", name: "two" }] } : { resources: [{ uri: "notes://1", name: "one" }], nextCursor: "more" },
  );
  return server;
});
