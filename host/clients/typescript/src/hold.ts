// How a framework's interrupts are shown to a person, and answered.
import { isDeepStrictEqual } from "node:util";

import type { Allow, Approver } from "./approver.ts";
import { QuarantineError } from "./error.ts";
import type { GuardedCall } from "./guard.ts";
import type { Arguments } from "./quarantine.ts";

/** A call that a run is interrupted for. It is plain JSON, to store or to send to a page. */
export interface Hold {
  /** The framework's, for the interrupt. */
  id: string;
  /** The service's, or null if only the framework asks. */
  approval: string | null;
  tool: string;
  /** As the model wrote them. */
  arguments: Arguments;
}

/** One of a run's interrupts. `call` returns nothing if its tool is not guarded. */
export interface Interrupted extends Omit<Hold, "approval"> {
  call: () => Promise<GuardedCall> | undefined;
}

export async function holdOf({ id, tool, arguments: args, call }: Interrupted): Promise<Hold> {
  const guarded = await call();
  return { id, approval: (await guarded?.approval()) ?? null, tool, arguments: args };
}

/** Keeps one of the calls that share an approval. */
export function distinct(holds: Hold[]): Hold[] {
  return [...new Map(holds.map((hold) => [hold.approval ?? hold.id, hold])).values()];
}

/** Gives the service an answer, as the run's user, and returns the interrupts that it is for. */
export async function answerAmong<One extends Interrupted>(
  interrupts: One[],
  hold: Hold,
  approver: Approver,
  allow: Allow,
): Promise<One[]> {
  if (!["once", "server", "always", "no"].includes(allow)) {
    throw new QuarantineError('the answer must be "once", "server", "always" or "no"');
  }
  // An id alone is not enough: some models number their calls from the start in each turn.
  const equal = interrupts.filter((one) => isDeepStrictEqual(shownOf(one), shownOf(hold)));
  const interrupt = equal.find(({ id }) => id === hold.id);
  if (interrupt !== undefined && hold.approval === null) {
    return [interrupt];
  }
  const call = await interrupt?.call();
  if (call === undefined || hold.approval === null) {
    throw new QuarantineError("this run is not interrupted for that call; give the run that the hold came with");
  }
  const { scope } = call;
  await ("user" in scope ? approver.forUser(scope.user ?? "") : approver).answer(hold.approval, allow);
  return equal; // they share the approval, and the gate lets a "once" pass once
}

/** Returns what a person sees of a call, as it is after a database has stored it. */
function shownOf({ tool, arguments: args }: Omit<Hold, "approval">): unknown {
  return JSON.parse(JSON.stringify([tool, args]));
}
