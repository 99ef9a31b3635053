import { Connection, longestWaitSeconds } from "./connection.ts";
import type { ConnectionOptions, ForUser, WaitOptions } from "./connection.ts";
import { QuarantineError } from "./error.ts";

/** A person's answer to a held call. */
export type Allow = "once" | "server" | "always" | "no";

export interface ApprovalStatus {
  id: string;
  state: "pending" | "approved" | "denied" | "used" | "expired";
}

/** A held call. A stranger's text may be behind its arguments and its prompt: escape them when you show them. */
export interface Approval extends ApprovalStatus {
  principal: string;
  user?: string;
  context: string;
  server: string;
  tool: string;
  /** As the model wrote them, with secrets masked, or null once they are no longer kept. */
  arguments: Record<string, unknown> | null;
  holds: { rule: string; subject?: string; destination?: string; reason: string }[];
  /** Some lines that tell a person what is asked, and what each answer allows. */
  prompt: string;
  created: string;
  expires: string;
}

export interface ApprovalList {
  approvals: Approval[];
  cursor: string;
}

/** With `user`, a request reaches only that user's calls. */
export type ApproverOptions = ForUser & WaitOptions;

/** Shows and answers held calls, with an approver's token. Keep it from the agent and its tools. */
export class Approver {
  readonly #connection: Connection;

  constructor(options: ConnectionOptions) {
    this.#connection = new Connection(options);
  }

  /** Returns the calls that wait, oldest first. */
  list(options: ApproverOptions = {}): Promise<ApprovalList> {
    return this.#connection.send("/v1/approvals", options, { signal: options.signal });
  }

  /** Returns the list as soon as it differs from the one with this cursor, or after a minute. */
  wait(cursor: string, options: ApproverOptions = {}): Promise<ApprovalList> {
    const query = new URLSearchParams({ after: cursor, wait: String(longestWaitSeconds) });
    const request = { signal: options.signal, waitSeconds: longestWaitSeconds };
    return this.#connection.send(`/v1/approvals?${query.toString()}`, options, request);
  }

  /** Returns one held call, in any state. */
  async get(id: string, options: ApproverOptions = {}): Promise<Approval> {
    return this.#connection.send(approvalPath(id), options, { signal: options.signal });
  }

  async answer(id: string, allow: Allow, options: ApproverOptions = {}): Promise<ApprovalStatus> {
    return this.#connection.send(approvalPath(id), options, { body: { allow }, signal: options.signal });
  }
}

/** An id often comes from a browser, and must not choose another route. */
export function approvalPath(id: string): string {
  if (!/^a_\w+$/.test(id)) {
    throw new QuarantineError('that is not an approval\'s id, which starts with "a_"');
  }
  return `/v1/approvals/${id}`;
}
