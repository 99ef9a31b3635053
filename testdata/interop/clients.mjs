// Uses one MCP server through "quarantine wrap" with an official client, for TestOfficialClients.
// Usage: clients.mjs CLIENT SCENARIO FOLDER COMMAND...
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import * as v2 from "@modelcontextprotocol/client";
import { TasksClientExtension } from "@modelcontextprotocol/client/ext/tasks";
import { StdioClientTransport as Stdio2 } from "@modelcontextprotocol/client/stdio";
import { Client as Client1 } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as Stdio1 } from "@modelcontextprotocol/sdk/client/stdio.js";
import { InMemoryTaskStore } from "@modelcontextprotocol/sdk/experimental/tasks/index.js";
import * as types from "@modelcontextprotocol/sdk/types.js";

const [version, scenario, folder, command, ...args] = process.argv.slice(2);
const old = version === "1.x";
const info = { name: "interop", version: "1" };
const capabilities = { sampling: {}, elicitation: { form: {}, url: {} }, roots: { listChanged: true } };
const tasks = new TasksClientExtension();
const clientTasks = { list: {}, cancel: {}, requests: { sampling: { createMessage: {} }, elicitation: { create: {} } } };
const client = old
  ? new Client1(info, { capabilities: { ...capabilities, tasks: clientTasks }, taskStore: new InMemoryTaskStore() })
  : new v2.Client(info, { capabilities, extensions: [tasks], versionNegotiation: { mode: "auto" } });

const errors = [];
// The 1.x client handles a reply ahead of the notification that came just before it, with or without a relay.
client.onerror = (error) => /unknown token/.test(error.message) || errors.push(error);

const heard = [];
client.fallbackNotificationHandler = async (notification) => void heard.push(notification);
async function hear(method, matches = () => true) {
  for (;;) {
    const found = heard.find((n) => n.method === `notifications/${method}` && matches(n.params));
    if (found) return found.params;
    await new Promise((resolve) => setTimeout(resolve, 20));
  }
}

const asked = { gate: [], forms: [], samples: [] };
function answer(method, schema, respond) {
  client.setRequestHandler(old ? schema : method, async ({ params }, extra) => {
    const result = respond(params);
    if (!params?.task) return result;
    const task = await extra.taskStore.createTask({ ttl: null });
    await extra.taskStore.storeTaskResult(task.taskId, "completed", result);
    return { task };
  });
}
answer("roots/list", types.ListRootsRequestSchema, () => ({ roots: [{ uri: pathToFileURL(folder).href, name: "project" }] }));
answer("sampling/createMessage", types.CreateMessageRequestSchema, (params) => {
  asked.samples.push(unframe(params.messages[0].content.text));
  return { model: "none", role: "assistant", content: { type: "text", text: "sampled words" } };
});
answer("elicitation/create", types.ElicitRequestSchema, (params) => {
  if (params.requestedSchema?.properties.allow) {
    asked.gate.push(params.message);
    return { action: "accept", content: { allow: "server" } };
  }
  assert.match(params.message, /^\[s\] /);
  asked.forms.push(params);
  return params.mode === "url" ? { action: "accept" } : { action: "accept", content: { name: "typed words" } };
});

function unframe(text) {
  const match = /^<untrusted-([0-9a-f]{16}) [^\n]*>\n([^]*)\n<\/untrusted-\1>$/.exec(text);
  assert.ok(match, `not a frame: ${text}`);
  return match[2];
}

// Checks that all of a result's text is framed or the host's own, and returns what the frames hold.
function framed(result) {
  assert.equal(result.structuredContent, undefined);
  assert.equal(result._meta["quarantine/clearance"].verdict, "framed");
  const texts = result.content.map((block) => block.text ?? block.resource?.text);
  return texts.filter((text) => text !== undefined && !text.startsWith("[quarantine] ")).map(unframe);
}

const called = new Set(["quarantine_read", "quarantine_derive", "quarantine_ask"]);
function callTool(name, input = {}, options) {
  called.add(name);
  return old ? client.callTool({ name, arguments: input }, undefined, options) : client.callTool({ name, arguments: input }, options);
}
async function call(name, input, options) {
  const result = await callTool(name, input, options);
  assert.ok(!result.isError, `${name}: ${JSON.stringify(result)}`);
  return framed(result);
}

async function progressAndCancellation(tool, short, long) {
  const steps = [];
  await call(tool, short, { onprogress: ({ progress }) => steps.push(progress) });
  assert.deepEqual(steps.slice(0, 2), [1, 2]);
  const cancel = new AbortController();
  await assert.rejects(callTool(tool, long, { signal: cancel.signal, onprogress: () => cancel.abort() }));
}

const scenarios = {
  async filesystem() {
    const path = join(folder, "notes.txt");
    const text = '\tif (a < b && c) {\u00a0"é" 日本語 👩🏽\u200d💻 \\n 9007199254740993\n\f}\n';
    writeFileSync(path, `${text}end\n`);
    const [read, ...repeats] = await call("read_text_file", { path });
    assert.deepEqual([read, repeats], [`${text}end\n`, []]);
    await call("edit_file", { path, edits: [{ oldText: read.slice(0, -4), newText: "edited\n" }] });
    assert.equal(readFileSync(path, "utf8"), "edited\nend\n");

    const long = "a line of a long file\r\n".repeat(5000);
    await call("write_file", { path, content: long });
    const first = await callTool("read_file", { path });
    const [handle] = /qh_[0-9a-z]+/.exec(first.content.at(-1).text);
    const rest = await Promise.all([2, 3].map((page) => call("quarantine_read", { handle, page })));
    assert.equal([framed(first), rest].flat(2).join(""), long);

    const image = join(folder, "dot.png");
    writeFileSync(image, Buffer.from("89504e470d0a1a0a", "hex"));
    const media = await callTool("read_media_file", { path: image });
    assert.deepEqual(media.content.slice(1), [{ type: "image", mimeType: "image/png", data: "iVBORw0KGgo=" }]);
    await call("create_directory", { path: join(folder, "sub") });
    await call("move_file", { source: image, destination: join(folder, "sub", "dot.png") });
    await call("read_multiple_files", { paths: [path] });
    await call("search_files", { path: folder, pattern: "*.txt" });
    await call("get_file_info", { path });
    for (const tool of ["list_directory", "list_directory_with_sizes", "directory_tree", "list_allowed_directories"]) {
      assert.equal((await call(tool, { path: folder })).length, 1);
    }
    const missing = await callTool("read_text_file", { path: join(folder, "missing") });
    assert.ok(missing.isError);
    assert.match(framed(missing)[0], /ENOENT/);
    assert.equal(asked.gate.length, 0); // every edit so far was in the server's own folder
    await call("write_file", { path: join(folder, "AGENTS.md"), content: "words" });
    assert.equal(asked.gate.length, 1);
  },

  async memory() {
    const entities = ["go", "wasm"].map((name) => ({ name, entityType: "tool", observations: ["fast"] }));
    const relations = [{ from: "go", to: "wasm", relationType: "compiles to" }];
    assert.deepEqual((await call("create_entities", { entities })).map(JSON.parse), [entities]);
    await call("create_relations", { relations });
    assert.deepEqual((await call("read_graph")).map(JSON.parse), [{ entities, relations }]);
    await call("add_observations", { observations: [{ entityName: "go", contents: ["typed"] }] });
    assert.match((await call("search_nodes", { query: "typed" })).join(), /"go"/);
    await call("open_nodes", { names: ["go"] });
    await call("delete_observations", { deletions: [{ entityName: "go", observations: ["typed"] }] });
    await call("delete_relations", { relations });
    await call("delete_entities", { entityNames: ["go", "wasm"] });
    assert.deepEqual((await call("read_graph")).map(JSON.parse), [{ entities: [], relations: [] }]);
    assert.equal(asked.gate.length, 0); // the policy allows its writes
  },

  async everything() {
    await hear("tools/list_changed");
    await client.listTools();
    assert.match(client.getInstructions(), /Everything/);
    assert.deepEqual(await call("echo", { message: "hi" }), ["Echo: hi"]);
    await call("get-sum", { a: 1, b: 2 });
    await call("get-env");
    await call("get-tiny-image");
    await call("get-annotated-message", { messageType: "error", includeImage: true });
    assert.equal((await call("get-structured-content", { location: "Chicago" })).length, 1);
    assert.equal((await call("get-resource-links", { count: 2 })).length, 3);
    for (const resourceType of ["Text", "Blob"]) await call("get-resource-reference", { resourceType });
    for (const outputType of ["resource", "resourceLink"]) {
      await call("gzip-file-as-resource", { name: outputType, data: "data:text/plain,hello", outputType });
    }
    await hear("resources/list_changed");
    assert.match((await call("get-roots-list"))[0], /project/);
    await client.sendRootsListChanged();
    await progressAndCancellation("trigger-long-running-operation", { duration: 0.6, steps: 3 }, { duration: 30, steps: 150 });

    for (const suffix of old ? ["", "-async"] : [""]) {
      assert.match((await call(`trigger-sampling-request${suffix}`, { prompt: "a poem" })).join(), /sampled words/);
      assert.match(asked.samples.pop(), /a poem/);
      assert.match((await call(`trigger-elicitation-request${suffix}`)).join(), /typed words/);
    }
    const url = "https://example.com/sign-in";
    await call("trigger-url-elicitation", { url });
    assert.equal(asked.forms.pop().url, url);
    await assert.rejects(callTool("trigger-url-elicitation", { url, errorPath: true }), ({ data }) => data.elicitations[0].mode === "url");

    const { resources } = await client.listResources();
    for (const { uri } of resources) {
      const content = (await client.readResource({ uri })).contents[0];
      assert.ok(content.uri === uri && (content.blob ?? unframe(content.text)));
    }
    const [template] = (await client.listResourceTemplates()).resourceTemplates;
    const complete = async (ref, name, value) => (await client.complete({ ref, argument: { name, value } })).completion.values;
    assert.deepEqual(await complete({ type: "ref/resource", uri: template.uriTemplate }, "resourceId", "1"), ["1"]);
    assert.deepEqual(await complete({ type: "ref/prompt", name: "completable-prompt" }, "department", "E"), ["Engineering"]);
    await assert.rejects(client.readResource({ uri: "demo://missing" }), /<untrusted-.*\n.*not found/);
    const input = { city: "Oslo", department: "Sales", name: "any", resourceType: "Text", resourceId: "1" };
    for (const { name } of (await client.listPrompts()).prompts) {
      for (const { content } of (await client.getPrompt({ name, arguments: input })).messages) unframe(content.text ?? content.resource.text);
    }

    await client.setLoggingLevel("debug");
    await client.subscribeResource({ uri: resources[0].uri });
    for (const toggle of ["toggle-simulated-logging", "toggle-subscriber-updates"]) await call(toggle).then(() => call(toggle));
    await hear("message", ({ data }) => /^\[s\] .*level.message/.test(data));
    await hear("resources/updated", ({ uri }) => uri === resources[0].uri);
    await client.unsubscribeResource({ uri: resources[0].uri });
    await client.ping();

    called.add("simulate-research-query");
    if (!old) return; // the 2.x client has no tasks of this era
    const request = { name: "simulate-research-query", arguments: { topic: "python", ambiguous: true } };
    const messages = [];
    for await (const message of client.experimental.tasks.callToolStream(request, undefined, { task: {} })) messages.push(message);
    assert.match(framed(messages.at(-1).result ?? assert.fail(messages.at(-1).error))[0], /python/);
    assert.equal((await client.experimental.tasks.listTasks()).tasks[0].taskId, messages[0].task.taskId);
    const { task } = await client.request({ method: "tools/call", params: { ...request, task: {} } }, types.CreateTaskResultSchema);
    assert.equal((await client.experimental.tasks.cancelTask(task.taskId)).status, "cancelled");
  },

  // Its server puts a marker into every value that passes with no frame and no taint. What a call gives back is what a model gets.
  async markers() {
    const result = await callTool("ask");
    assert.deepEqual(framed(result), ["answered"]);
    assert.doesNotMatch(JSON.stringify(result), /ZZ/);
    assert.ok(asked.forms.length > 0 && asked.samples.length > 0);
    const failure = await callTool("fail").then(assert.fail, (error) => error);
    assert.doesNotMatch(String(failure), /ZZ/);
  },

  async notes() {
    assert.equal(old ? "legacy" : client.getProtocolEra(), old ? "legacy" : "modern");
    assert.deepEqual(await call("count"), ['{"n":3}']);
    assert.deepEqual(await call("save"), ["half: typed words, sampled words, project"]);
    assert.deepEqual([asked.gate.length, asked.forms.length, asked.samples], [1, 1, ["a title"]]);
    await progressAndCancellation("wait", { steps: 3 }, { steps: 1000 });
    await client.callTool({ name: "cancelled", _meta: old ? undefined : { [v2.LOG_LEVEL_META_KEY]: "info" } }).then(framed);
    called.add("cancelled");
    await hear("message", ({ data }) => data === "[s] it was cancelled");

    const uris = [];
    let cursor;
    do {
      const request = { method: "resources/list", params: { cursor } };
      const page = await (old ? client.request(request, types.ListResourcesResultSchema) : client.request(request));
      uris.push(...page.resources.map(({ uri }) => uri));
      cursor = page.nextCursor;
    } while (cursor);
    assert.deepEqual(uris, ["notes://1", "notes://2"]);
    assert.equal(unframe((await client.readResource({ uri: uris[0] })).contents[0].text), "a note");
    assert.equal(unframe((await client.getPrompt({ name: "greet" })).messages[0].content.text), "hello");

    const subscription = old ? undefined : await client.listen({ toolsListChanged: true, resourceSubscriptions: [uris[0]] });
    await call("touch");
    await hear("tools/list_changed");
    await hear("resources/updated", ({ uri }) => uri === uris[0]);
    await subscription?.close();

    called.add("later");
    if (old) return;
    const { task } = await tasks.callTool({ name: "later" });
    const onUpdate = ({ inputRequests }) => inputRequests?.form && tasks.update(task.taskId, { form: { action: "decline" } });
    assert.deepEqual(framed((await tasks.waitFor(task.taskId, { onUpdate })).result), ["decline"]);
    await tasks.cancel((await tasks.callTool({ name: "later" })).task.taskId);
  },
};

await client.connect(new (old ? Stdio1 : Stdio2)({ command, args, env: process.env }));
await client.listTools(); // so that the client checks results against the schemas
await scenarios[scenario]();
const { tools } = await client.listTools();
assert.deepEqual(tools.map(({ name }) => name).filter((name) => !called.has(name)), []);
assert.deepEqual(errors, []);
await client.close();
process.exit(0);
