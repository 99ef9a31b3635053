// The service under test, which cmd/quarantine/internal/interop starts with the policy in policy.toml.
import { once } from "node:events";
import { createServer, request } from "node:http";
import type { IncomingHttpHeaders, RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import type { TestContext } from "node:test";

import { Approver, Quarantine } from "quarantine-client";
import type { ConnectionOptions, Scope } from "quarantine-client";

export const url = process.env.QUARANTINE_URL ?? "";
export const token = process.env.QUARANTINE_TOKEN ?? "";
export const quarantine = new Quarantine({ url, token });
export const approver = new Approver({ url, token: process.env.QUARANTINE_APPROVER_TOKEN });

/** Stands for a stranger's words. */
export const marker = "marker-from-outside";

/** Returns a conversation of a new user, whose name is not ASCII. */
export function newScope(): Required<Scope> {
  return { user: `ü世-${crypto.randomUUID()}`, context: "monday" };
}

export async function taintedScope(): Promise<Required<Scope>> {
  const scope = newScope();
  await quarantine.admit(scope, "mail/read", "a stranger's words");
  return scope;
}

/** Returns text less all that is inside a frame. */
export function outsideFrames(text: string): string {
  return text.replaceAll(/<(untrusted-\w+).*?<\/\1>/gs, "");
}

/** Serves on loopback until the test ends, or until `stop`. */
export async function listen(t: TestContext, listener: RequestListener) {
  const server = createServer(listener).listen(0, "127.0.0.1");
  await once(server, "listening");
  const stop = () => {
    server.close().closeAllConnections();
  };
  t.after(stop);
  return { url: `http://127.0.0.1:${String((server.address() as AddressInfo).port)}`, stop };
}

/** Returns a client whose requests pass a relay, which notes their paths and headers, and can be stopped. */
export async function relayed(t: TestContext, options: Pick<ConnectionOptions, "injectTrace"> = {}) {
  const paths: string[] = [];
  const sent: IncomingHttpHeaders[] = [];
  const relay = await listen(t, (incoming, outgoing) => {
    paths.push(incoming.url ?? "");
    sent.push(incoming.headers);
    const headers = { ...incoming.headers, host: new URL(url).host };
    const onward = request(url + (incoming.url ?? ""), { method: incoming.method, headers }, (reply) => {
      reply.pipe(outgoing.writeHead(reply.statusCode ?? 502, reply.headers));
    });
    incoming.pipe(onward);
  });
  return { quarantine: new Quarantine({ url: relay.url, token, ...options }), paths, sent, stop: relay.stop };
}
