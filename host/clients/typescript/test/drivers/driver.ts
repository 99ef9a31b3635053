// One shape for running an agent in each framework, so that all of them take the same tests.
import assert from "node:assert/strict";

import type { Allow, Hold, Quarantine, Scope } from "quarantine-client";
import { z } from "zod";

export const schema = z.object({ to: z.string().toLowerCase(), body: z.string() });
export type Mail = z.infer<typeof schema>;

export interface ToolSpec {
  name: string;
  run: (mail: Mail) => unknown;
  readOnly?: boolean;
  /** The tool's own approval setting. */
  asks?: (mail: Mail) => boolean;
}

export interface Setup {
  quarantine: Quarantine;
  scope: Scope;
  tools: ToolSpec[];
  /** The calls that the model makes, turn by turn. After the last it says that it is done. */
  turns: { tool: string; args: Mail }[][];
}

export interface Outcome {
  /** The run, serialised. */
  saved: string;
  interrupts: number;
  /** The ids of the approvals that it waits for. */
  approvals: string[];
  /** All that the model was last given, as JSON. */
  seen: string;
}

/** Answers for both the service and the framework, or a yes that only the framework is given. */
export type Answers = [id: string, allow: Allow][] | "framework alone";

export function approvalsOf(holds: Hold[]): string[] {
  return holds.flatMap((hold) => hold.approval ?? []);
}

/** Returns the hold with an approval's id. If the run has none, it forges one, as a browser could. */
export function holdFor(holds: Hold[], approval: string): Hold {
  const hold = holds.find((one) => one.approval === approval) ?? holds[0];
  assert.ok(hold);
  return { ...hold, approval };
}

export interface Driver {
  start: (setup: Setup) => Promise<Outcome>;
  resume: (setup: Setup, saved: string, answers: Answers) => Promise<Outcome>;
  /** Returns what a tool returns to show the model an image, at a web address or in base64. */
  image: (source: string) => unknown;
}

export const drivers = {
  generateText: async () => (await import("./ai.ts")).driver(false),
  streamText: async () => (await import("./ai.ts")).driver(true),
  "OpenAI Agents": async () => (await import("./openai-agents.ts")).driver,
  LangGraph: async () => (await import("./langgraph.ts")).driver,
} satisfies Record<string, () => Promise<Driver>>;
