import http from "node:http";
import https from "node:https";

import { isRecord } from "./content.ts";
import { QuarantineError } from "./error.ts";

export interface ConnectionOptions {
  /** Where `quarantine serve` listens, such as `http://127.0.0.1:7847`. */
  url: string | undefined;
  token: string | undefined;
  /** How long the service may take over a request, besides any time that it is asked to wait. The default is 60 s. */
  timeoutMs?: number;
  /** Puts the caller's `traceparent` in `carrier` for each request, as OpenTelemetry's `propagation.inject` does. */
  injectTrace?: (carrier: Record<string, string>) => void;
}

export interface WaitOptions {
  /** Ends the wait, which then throws the signal's reason. */
  signal?: AbortSignal;
}

/** Whose request it is. With no member `user`, it is the token's own. */
export interface ForUser {
  user?: string;
}

interface Request extends WaitOptions {
  body?: object;
  waitSeconds?: number;
}

/** The longest that the service lets one request wait. */
export const longestWaitSeconds = 60;

// These have the settings of the global agents, which the environment or another package can point at a proxy.
const pooling = { keepAlive: true, timeout: 5000 };
const plain = { request: http.request, agent: new http.Agent(pooling) };
const secure = { request: https.request, agent: new https.Agent(pooling) };

/** Refuses a name that is missing, or that would arrive as another name: a header loses the spaces around it. */
export function checkName(what: string, name: unknown): string {
  if (typeof name !== "string" || name === "" || name !== name.trim() || /[\p{Cc}\p{Cs}]/u.test(name)) {
    throw new QuarantineError(`the ${what} is missing, or is not printable text with no spaces around it`);
  }
  return name;
}

/** Sends requests to one service with one token. */
export class Connection {
  readonly url: string;
  readonly #authorization: string;
  readonly #timeoutMs: number;
  readonly #injectTrace: ConnectionOptions["injectTrace"];

  constructor({ url, token, timeoutMs = 60_000, injectTrace }: ConnectionOptions) {
    if (url === undefined || !/^https?:\/\/[^@?#]+$/.test(url) || !URL.canParse(url)) {
      throw new QuarantineError('give the service\'s url, such as "http://127.0.0.1:7847"');
    }
    if (token === undefined || !/^[!-~]+$/.test(token.trim())) {
      throw new QuarantineError('give a token; "quarantine token create" prints one');
    }
    this.url = url.replace(/\/+$/, "");
    this.#authorization = `Bearer ${token.trim()}`;
    this.#timeoutMs = timeoutMs;
    this.#injectTrace = injectTrace;
  }

  headers(who: ForUser): Record<string, string> {
    const headers: Record<string, string> = { Authorization: this.#authorization };
    // A user that is undefined is a lookup that failed, and must not stand for everyone whose lookup failed.
    if ("user" in who) {
      headers["Quarantine-User"] = headerValue(checkName("user", who.user));
    }
    return headers;
  }

  /** Sends a GET, or with a body a POST, and returns the reply. Its type is the service's word. */
  async send<Reply>(path: string, who: ForUser, request: Request = {}): Promise<Reply> {
    const { status, text } = await this.#exchange(path, { ...this.headers(who), ...this.#trace() }, request);
    const reply = parseObject(text);
    if (status === 200 && reply !== undefined) {
      return reply as Reply;
    }
    const unknownReply = `the reply, with status ${String(status)}, is not the quarantine service's; check its url`;
    throw new QuarantineError(typeof reply?.error === "string" ? reply.error : unknownReply, { status });
  }

  #trace(): Record<string, string> {
    const carrier: Record<string, string> = {};
    this.#injectTrace?.(carrier);
    return Object.fromEntries(Object.entries(carrier).filter(([name]) => /^trace(parent|state)$/.test(name)));
  }

  async #exchange(path: string, headers: Record<string, string>, { body, signal, waitSeconds = 0 }: Request) {
    const json = body === undefined ? undefined : Buffer.from(JSON.stringify(body));
    const method = json === undefined ? "GET" : "POST";
    // Unlike fetch, this follows no redirect, is not cached by a web framework, and takes a third of the CPU time.
    const { request, agent } = this.url.startsWith("https:") ? secure : plain;
    const options = { agent, method, headers: { ...headers, "Content-Type": "application/json" }, signal };
    const outgoing = request(this.url + path, options);
    let failure = "cannot be reached";
    const giveUp = () => {
      failure = "did not answer in time";
      outgoing.destroy();
    };
    const timer = setTimeout(giveUp, this.#timeoutMs + waitSeconds * 1000);
    try {
      return await replyTo(outgoing.end(json));
    } catch (cause) {
      signal?.throwIfAborted();
      throw new QuarantineError(`the quarantine service ${failure}; check its url, and that it runs`, { cause });
    } finally {
      clearTimeout(timer);
    }
  }
}

function replyTo(request: http.ClientRequest): Promise<{ status: number | undefined; text: string }> {
  return new Promise((resolve, reject) => {
    request.on("error", reject);
    request.on("response", (response) => {
      let text = "";
      response.setEncoding("utf8");
      response.on("data", (chunk: string) => (text += chunk));
      response.on("error", reject);
      response.on("end", () => {
        resolve({ status: response.statusCode, text });
      });
    });
  });
}

/** The service reads a header as UTF-8, and Node.js sends one byte for each character. */
export function headerValue(text: string): string {
  return Buffer.from(text).toString("latin1");
}

/** Returns the object that text holds, if it holds one. */
export function parseObject(text: string): Record<string, unknown> | undefined {
  try {
    const value: unknown = JSON.parse(text);
    return isRecord(value) ? value : undefined;
  } catch {
    return undefined;
  }
}
