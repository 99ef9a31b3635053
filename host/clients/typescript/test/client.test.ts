import assert from "node:assert/strict";
import http from "node:http";
import { connect } from "node:net";
import { test } from "node:test";
import { inspect } from "node:util";

import { Approver, Quarantine, QuarantineError, textOf } from "quarantine-client";

import { approver, listen, marker, newScope, quarantine, taintedScope, token, url } from "./service.ts";

const send = { server: "mail", tool: "send", arguments: { to: "u1@example.com" } };

test("an approver learns of a hold, and the agent of the answer", async () => {
  const scope = await taintedScope();
  const desk = approver.forUser(scope.user);
  assert.throws(() => desk.forUser("u2"), /another user's/);
  const before = await desk.list();
  const changed = desk.wait(before.cursor);
  const held = await quarantine.gate(scope, send);
  assert.equal(held.decision, "held");
  assert.deepEqual((await changed).approvals.map(({ id }) => id), [held.approval]);

  const answered = quarantine.wait(scope, held.approval);
  const signal = AbortSignal.timeout(20);
  await assert.rejects(quarantine.wait(scope, held.approval, { signal }), { name: "TimeoutError" });
  await assert.rejects(new Approver({ url, token }).answer(held.approval, "once"), { status: 403 });
  await approver.answer(held.approval, "once");
  assert.equal((await answered).state, "approved");
});

test("a name that is missing, or would arrive as another, is refused", async () => {
  for (const name of [undefined, null, "", " u1", "u1\t", "u\n1", "u\ud800", 1] as string[]) {
    await assert.rejects(quarantine.gate({ context: "monday", user: name }, send), /the user is missing/);
    await assert.rejects(quarantine.gate({ context: name }, send), /the context is missing/);
    assert.throws(() => approver.forUser(name), /the user is missing/);
    assert.throws(() => quarantine.endpoint("notes", { context: name }), QuarantineError);
  }
  await assert.rejects(approver.answer("../gate", "once"), /not an approval's id/);
});

test("a missing url or token is refused at once, and the token is never printed", () => {
  assert.throws(() => new Quarantine({ url: undefined, token }), /url/);
  assert.throws(() => new Quarantine({ url: "127.0.0.1:7847", token }), /url/);
  assert.throws(() => new Quarantine({ url, token: undefined }), /token/);
  assert.ok(!inspect(quarantine.endpoint("notes")).includes(token));
  assert.ok(!inspect(quarantine, { depth: null, showHidden: true }).includes(token));
});

test("a redirect is not followed", async (t) => {
  const paths: (string | undefined)[] = [];
  const server = await listen(t, (request, response) => {
    paths.push(request.url);
    response.writeHead(307, { Location: "/elsewhere" }).end();
  });
  await assert.rejects(new Quarantine({ url: server.url, token }).gate(newScope(), send), QuarantineError);
  assert.deepEqual(paths, ["/v1/gate"]);
});

test("the token does not go where the global agent points, as it does to a proxy", async (t) => {
  const proxy = await listen(t, (_, response) => response.end());
  t.mock.method(http.globalAgent, "createConnection", () => connect(Number(new URL(proxy.url).port), "127.0.0.1"));
  http.globalAgent.destroy();
  assert.equal((await quarantine.gate(newScope(), send)).decision, "allow");
});

test("another server's reply allows nothing, and is not quoted", async (t) => {
  for (const [status, body] of [[200, "{}"], [200, '{"decision":"allow"}'], [200, marker], [502, marker]] as const) {
    const server = await listen(t, (_, response) => response.writeHead(status).end(body));
    const client = new Quarantine({ url: server.url, token });
    const closed = (error: unknown) => error instanceof QuarantineError && !inspect(error).includes(marker);
    await assert.rejects(client.gate(newScope(), send), closed);
    await assert.rejects(client.admit(newScope(), "mail/read", "text"), closed);
  }
});

test("a service that does not answer is given up on", async (t) => {
  const silent = await listen(t, () => undefined);
  const stalled = await listen(t, (_, response) => response.write("{"));
  for (const server of [silent, stalled]) {
    const client = new Quarantine({ url: server.url, token, timeoutMs: 100 });
    await assert.rejects(client.gate(newScope(), send), /did not answer in time/);
  }
});

test("derive, ask and read reach the service, in the scope's own context", async () => {
  const scope = newScope();
  await quarantine.createContext(scope, { posture: "strict" });
  const withheld = await quarantine.admit(scope, "mail/read", `${marker}: 42`);
  const handle = /qh_\w+/.exec(textOf(withheld.result))?.[0] ?? "";
  const schema = { type: "integer" };
  const number = { handle, guest: "regex", args: { pattern: "[0-9]+", first: true }, schema, context: "a model's" };
  assert.equal(textOf((await quarantine.derive(scope, number)).result), "42");
  await assert.rejects(quarantine.ask(scope, { handle, question: "How many?", schema }), /no model to ask/);
  assert.match(textOf((await quarantine.read(scope, { handle })).result), /strict posture does not show/);
});
