import { checkName, Connection, longestWaitSeconds } from "./connection.ts";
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

export interface Approvals {
  approvals: Approval[];
  cursor: string;
}

/** Shows and answers held calls, with an approver's token. Keep it from the agent and its tools. */
export class Approver {
  readonly #options: ConnectionOptions;
  readonly #connection: Connection;
  #who: ForUser = {};

  constructor(options: ConnectionOptions) {
    this.#options = { ...options };
    this.#connection = new Connection(options);
  }

  /** Returns an approver that sees and answers only this user's calls. */
  forUser(user: string): Approver {
    if ((this.#who.user ?? user) !== user) {
      throw new QuarantineError("this approver is already another user's");
    }
    const narrowed = new Approver(this.#options);
    narrowed.#who = { user: checkName("user", user) };
    return narrowed;
  }

  /** Returns the calls that wait, oldest first. */
  list(): Promise<Approvals> {
    return this.#connection.send("/v1/approvals", this.#who);
  }

  /** Returns the list as soon as it differs from the one with this cursor, or after a minute. */
  wait(cursor: string, { signal }: WaitOptions = {}): Promise<Approvals> {
    const query = new URLSearchParams({ after: cursor, wait: String(longestWaitSeconds) });
    const request = { signal, waitSeconds: longestWaitSeconds };
    return this.#connection.send(`/v1/approvals?${query.toString()}`, this.#who, request);
  }

  /** Returns one held call, in any state. */
  async get(id: string): Promise<Approval> {
    return this.#connection.send(approvalPath(id), this.#who);
  }

  async answer(id: string, allow: Allow): Promise<ApprovalStatus> {
    return this.#connection.send(approvalPath(id), this.#who, { body: { allow } });
  }
}

/** An id often comes from a browser, and must not choose another route. */
export function approvalPath(id: string): string {
  if (!/^a_\w+$/.test(id)) {
    throw new QuarantineError('that is not an approval\'s id, which starts with "a_"');
  }
  return `/v1/approvals/${id}`;
}
