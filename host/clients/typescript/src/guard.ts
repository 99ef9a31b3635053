// What the frameworks' adapters share: one call's way through the gate, the tool and admission.
import { errorResult, isRecord, stringOf, textOf } from "./content.ts";
import type { ToolResult } from "./content.ts";
import { QuarantineError } from "./error.ts";
import type { Allowed, Arguments, Call, Held, Quarantine, Scope } from "./quarantine.ts";

export interface GuardOptions<Run> {
  /** The tool's server, as the policy names it. */
  server: string;
  /** The tool's name in the policy, if that is not its own. */
  name?: string;
  /** Whose conversation a call belongs to. */
  scope: Scope | ((run: Run) => Scope | PromiseLike<Scope>);
  /** Your word that the tool changes nothing. */
  readOnly?: boolean;
}

/** The gate cannot take a call as it is, such as one with a handle that does not exist. */
interface Refused {
  decision: "refused";
  reason: string;
}

export type Decision = Allowed | Held | Refused;

/** Runs the tool with the gate's arguments, and returns all that the framework would show the model of it. */
export type Execute = (args: Arguments) => Promise<string | ToolResult>;

/** Reports whether a person has yet to answer. */
export function waits(decision: Decision | undefined): decision is Held {
  return decision?.decision === "held" && decision.declined !== true;
}

export async function scopeOf<Run>({ scope }: Pick<GuardOptions<Run>, "scope">, run: Run): Promise<Scope> {
  return typeof scope === "function" ? scope(run) : scope;
}

/** Reports whether an MCP tool is one of the service's own, which `/v1/gate` does not know. */
export function isServiceTool(name: string): boolean {
  return name.startsWith("quarantine_");
}

/** One tool's link to the service. */
export class Guard<Run> {
  readonly #quarantine: Quarantine;
  readonly #options: GuardOptions<Run>;
  readonly #name: string;

  constructor(quarantine: Quarantine, name: string, options: GuardOptions<Run>) {
    this.#name = options.name ?? name;
    if (!options.server || options.server.includes("/") || !this.#name) {
      throw new QuarantineError('give the tool\'s name, and its server\'s, which has no "/" in it');
    }
    this.#quarantine = quarantine;
    this.#options = options;
  }

  async call(run: Run, args: unknown): Promise<GuardedCall> {
    if (!isRecord(args)) {
      throw new QuarantineError("a guarded tool's arguments must be an object");
    }
    const { server, readOnly } = this.#options;
    const call = { server, tool: this.#name, arguments: args, readOnly };
    return new GuardedCall(this.#quarantine, await scopeOf(this.#options, run), call);
  }
}

/**
 * Decisions that were made in a framework's approval step, and wait for its execution step, since the gate must
 * be asked only once. Each goes with an object of its run, so that of a call which never runs is collected too.
 */
const decided = new WeakMap<object, Map<string, Decision>>();

/** A call as the framework knows it in both steps. */
export interface Step {
  owner: object;
  callId: string | undefined;
}

export class GuardedCall {
  readonly #quarantine: Quarantine;
  readonly #call: Call;
  readonly #json: string;
  readonly scope: Scope;

  constructor(quarantine: Quarantine, scope: Scope, call: Call) {
    this.#quarantine = quarantine;
    this.#call = call;
    this.#json = JSON.stringify([scope, call], refuseHiddenData);
    this.scope = scope;
  }

  decide(): Promise<Decision> {
    return this.#quarantine.gate(this.scope, this.#call).catch(refusal);
  }

  /** Returns the id of the approval that the call waits for, if it does. It spends nothing. */
  async approval(): Promise<string | undefined> {
    const decision = await this.#quarantine.check(this.scope, this.#call).catch(refusal);
    return waits(decision) ? decision.approval : undefined;
  }

  /** Is the framework's approval step. `toolAsks` says that the tool's own setting interrupts the run anyway. */
  async interrupts({ owner, callId }: Step, toolAsks: boolean): Promise<boolean> {
    if (toolAsks) {
      await this.approval(); // so that one interrupt serves both
      return true;
    }
    const decisions = decided.get(owner) ?? new Map<string, Decision>();
    decided.set(owner, decisions);
    const key = this.#key(callId);
    const decision = decisions.get(key) ?? (await this.decide());
    if (waits(decision)) {
      return true;
    }
    decisions.set(key, decision);
    return false;
  }

  /** Returns the decision of the approval step, once. If the framework skipped that step, it asks the gate. */
  async decision({ owner, callId }: Step): Promise<Decision> {
    const key = this.#key(callId);
    const decision = decided.get(owner)?.get(key);
    decided.get(owner)?.delete(key);
    return decision ?? this.decide();
  }

  /**
   * Runs the tool if the decision allows it, and returns what the model may see. If the tool throws, so does this,
   * with the admitted text as its message. `passes` picks what the framework throws to steer its own run.
   */
  async run(decision: Decision, execute: Execute, passes?: (thrown: unknown) => boolean): Promise<ToolResult> {
    if (decision.decision !== "allow") {
      return errorResult(decision.reason);
    }
    let output: string | ToolResult;
    try {
      output = await execute(withOwnTypes(decision.arguments, this.#call.arguments));
    } catch (thrown) {
      if (passes?.(thrown)) {
        throw thrown;
      }
      const text = thrown instanceof Error ? thrown.message : stringOf(thrown);
      throw new Error(textOf(await this.#admit(decision, errorResult(text))), { cause: thrown });
    }
    return this.#admit(decision, output);
  }

  async #admit({ call }: Allowed, output: string | ToolResult): Promise<ToolResult> {
    const source = `${this.#call.server}/${this.#call.tool}`;
    try {
      const { result } = await this.#quarantine.admit(this.scope, source, output, { call });
      return result.isError ? { content: result.content, isError: true } : { content: result.content };
    } catch (cause) {
      if (!(cause instanceof QuarantineError)) {
        throw cause;
      }
      const message = `the tool ran, but its result is withheld: ${cause.message}`;
      throw new QuarantineError(message, { status: cause.status, cause });
    }
  }

  #key(callId: string | undefined): string {
    return this.#json + (callId ?? "");
  }
}

/** The model can mend a call that the gate refuses, so it is told. Any other failure is the application's. */
function refusal(error: unknown): Refused {
  if (error instanceof QuarantineError && error.status === 400) {
    return { decision: "refused", reason: `Not run: ${error.message}` };
  }
  throw error;
}

/** JSON shows a Set or a Map as empty, so the gate would judge other arguments than the tool gets. */
function refuseHiddenData(_: string, value: unknown): unknown {
  if (typeof value === "bigint" || value instanceof Set || value instanceof Map) {
    throw new QuarantineError("a guarded tool's arguments must be JSON; convert them inside the tool");
  }
  return value;
}

/** Returns the gate's arguments. Those that it left alone keep the types that the tool's schema made, such as Date. */
function withOwnTypes(returned: Arguments, sent: Arguments): Arguments {
  const entries = Object.entries(returned).map(([name, value]): [string, unknown] => {
    const unchanged = JSON.stringify(value) === JSON.stringify(sent[name]);
    return [name, unchanged ? sent[name] : value];
  });
  return Object.fromEntries(entries);
}
