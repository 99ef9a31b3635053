import { approvalPath } from "./approver.ts";
import type { ApprovalStatus } from "./approver.ts";
import { checkName, Connection, headerValue, longestWaitSeconds } from "./connection.ts";
import type { ConnectionOptions, WaitOptions } from "./connection.ts";
import { isRecord } from "./content.ts";
import type { ToolResult } from "./content.ts";
import { QuarantineError } from "./error.ts";

/** One conversation, of one user. Leave `user` out only if the token itself stands for one user. */
export interface Scope {
  context: string;
  user?: string;
}

export type Posture = "frame" | "strict" | "sealed";

export type Arguments = Record<string, unknown>;

/** A call that the model wants to make. The policy for `server` and `tool` applies. */
export interface Call {
  server: string;
  tool: string;
  arguments: Arguments;
  /** Your word that the tool changes nothing. */
  readOnly?: boolean | undefined;
}

export interface Allowed {
  decision: "allow";
  /** Give it to `admit` with the tool's output. */
  call: string;
  /** With each handle replaced by its text. They are for the tool, never for the model. */
  arguments: Arguments;
}

export interface Held {
  decision: "held";
  approval: string;
  /** In words that the model may see. */
  reason: string;
  /** A person has said no. */
  declined?: boolean;
}

export interface Admitted {
  call: string;
  verdict: string;
  taint: string;
  context: string;
  /** What the model may see. */
  result: ToolResult;
}

/** The URL and the headers of an MCP connection to one of the policy's servers. */
export interface Endpoint {
  readonly url: string;
  readonly headers: Record<string, string>;
  readonly quarantine: Quarantine;
  readonly server: string;
  /** The user whose connection it is, and its conversation if it has only one. */
  readonly owner: Partial<Scope>;
  /** Returns the `_meta` that puts one call in a scope's conversation. It refuses another user's scope. */
  meta(scope: Scope): Record<string, string>;
}

/** Puts an agent's calls and their results to the service, with an agent's token. */
export class Quarantine {
  readonly #connection: Connection;

  constructor(options: ConnectionOptions) {
    this.#connection = new Connection(options);
  }

  /** Asks whether a call may be made. Ask once for each call: an "allow" spends a yes, and is counted. */
  async gate(scope: Scope, call: Call): Promise<Allowed | Held> {
    const reply = await this.#post(scope, "/v1/gate", gateBody(call));
    const allowed = reply.decision === "allow" && typeof reply.call === "string" && isRecord(reply.arguments);
    return allowed ? (reply as unknown as Allowed) : heldOf(reply);
  }

  /** Returns the hold that a call would meet, if any. It spends and counts nothing, and allows nothing. */
  async check(scope: Scope, call: Call): Promise<Held | undefined> {
    const reply = await this.#post(scope, "/v1/gate", { ...gateBody(call), dry_run: true });
    return reply.decision === "allow" ? undefined : heldOf(reply);
  }

  /** Returns what the model may see of a tool's output. `source` is "server/tool", and `call` is the gate's. */
  admit(scope: Scope, source: string, output: string | ToolResult, from: { call?: string } = {}): Promise<Admitted> {
    const content = typeof output === "string" ? { text: output.toWellFormed() } : { result: output };
    return this.#admitted(scope, "/v1/admit", { source, call: from.call, ...content });
  }

  /** Runs a guest on the data behind handles. A value that fits a bounded schema is shown even where text is not. */
  derive(
    scope: Scope,
    request: { handle: string | string[]; guest: string; args?: object; schema?: object },
  ): Promise<Admitted> {
    return this.#admitted(scope, "/v1/derive", request);
  }

  /** Returns a page of the text behind a handle, if the context's posture allows that. */
  read(scope: Scope, request: { handle: string; page?: number }): Promise<Admitted> {
    return this.#admitted(scope, "/v1/read", request);
  }

  /** Has the quarantined model answer a question about the text behind a handle. */
  ask(scope: Scope, request: { handle: string; question: string; schema: object; each?: string }): Promise<Admitted> {
    return this.#admitted(scope, "/v1/ask", request);
  }

  /** Sets a context up before its first call. `intent` is the person's own words, whose URLs count as shown. */
  async createContext(
    scope: Scope,
    settings: { posture?: Posture; intent?: string; parent?: string; handles?: string[] } = {},
  ): Promise<void> {
    await this.#connection.send("/v1/contexts", scope, { body: { ...settings, name: contextOf(scope) } });
  }

  /** Returns the state of a held call once it no longer waits. */
  async wait(scope: Scope, id: string, { signal }: WaitOptions = {}): Promise<ApprovalStatus> {
    const path = `${approvalPath(id)}?wait=${String(longestWaitSeconds)}`;
    const request = { signal, waitSeconds: longestWaitSeconds };
    for (;;) {
      const status = await this.#connection.send<ApprovalStatus>(path, scope, request);
      if (status.state !== "pending") {
        return status;
      }
    }
  }

  /** Says how to connect an MCP client to `/mcp/NAME`: for one user, or with a `context` for one conversation. */
  endpoint(server: string, owner: Partial<Scope> = {}): Endpoint {
    const url = `${this.#connection.url}/mcp/${encodeURIComponent(checkName("server", server))}`;
    const headers = this.#connection.headers(owner);
    if ("context" in owner) {
      headers["Quarantine-Context"] = headerValue(contextOf(owner));
    }
    const { user } = owner;
    const meta = (scope: Scope) => {
      if (scope.user !== user || "user" in scope !== (user !== undefined)) {
        throw new QuarantineError("the run's user is not the MCP connection's; open a connection for each user");
      }
      return { "quarantine/context": contextOf(scope) };
    };
    const endpoint = { url, headers, quarantine: this, server, owner: { ...owner }, meta };
    return Object.defineProperty(endpoint, "headers", { enumerable: false }); // so that a log shows no token
  }

  async #admitted(scope: Scope, path: string, body: object): Promise<Admitted> {
    const reply = await this.#post(scope, path, body);
    if (!isRecord(reply.result) || !Array.isArray(reply.result.content)) {
      throw new QuarantineError("the reply holds no result; check the quarantine service's url");
    }
    return reply as unknown as Admitted;
  }

  #post(scope: Scope, path: string, body: object): Promise<Record<string, unknown>> {
    // The context comes last, since a model may have written the rest.
    return this.#connection.send(path, scope, { body: { ...body, context: contextOf(scope) } });
  }
}

function contextOf(scope: Partial<Scope> | undefined): string {
  return checkName("context", scope?.context);
}

function gateBody(call: Call): object {
  return { server: call.server, tool: call.tool, arguments: call.arguments, read_only: call.readOnly };
}

function heldOf(reply: Record<string, unknown>): Held {
  if (reply.decision !== "held" || typeof reply.approval !== "string" || typeof reply.reason !== "string") {
    throw new QuarantineError("the reply holds no decision; check the quarantine service's url");
  }
  return reply as unknown as Held;
}
