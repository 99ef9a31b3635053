import { Agent, Runner, RunState, setTracingDisabled, tool } from "@openai/agents";
import type { RunContext, Tool } from "@openai/agents";
import { assistantMessage, functionCall, ScriptedModel } from "@openai/agents-core/testing";
import type { Scope } from "quarantine-client";
import { answer, guard, holds } from "quarantine-client/openai-agents";

import { approver } from "../service.ts";
import { approvalsOf, holdFor, schema } from "./driver.ts";
import type { Answers, Driver, Outcome, Setup } from "./driver.ts";

setTracingDisabled(true);

function toolsOf({ quarantine, tools }: Setup): Tool<Scope>[] {
  return tools.map(({ name, run, readOnly, asks }) => {
    const own = tool<typeof schema, Scope>({
      name,
      description: name,
      parameters: schema,
      needsApproval: asks ? (_, mail) => Promise.resolve(asks(mail)) : false,
      execute: (mail) => run(mail),
      errorFunction: (_, error) => String(error),
    });
    return guard(own, quarantine, { server: "mail", readOnly, scope: (run: RunContext<Scope>) => run.context });
  });
}

export function mockModel(turns: { tool: string; args: Record<string, unknown> }[][]): ScriptedModel {
  const calls = turns.map((turn) => {
    return turn.map((call) => functionCall(call.tool, call.args, { callId: crypto.randomUUID() }));
  });
  return new ScriptedModel([...calls, [assistantMessage("Done.")]]);
}

/** Starts a run in a scope, or resumes a saved one. */
export async function converse(
  tools: Tool<Scope>[],
  model: ScriptedModel,
  from: Scope | { saved: string; answers: Answers },
): Promise<Outcome> {
  const agent = new Agent<Scope>({ name: "mailer", model, tools });
  const runner = new Runner();
  const { state, interruptions } =
    "saved" in from
      ? await runner.run(agent, await answered(agent, from.saved, from.answers))
      : await runner.run<typeof agent, Scope>(agent, "Go.", { context: from });
  return {
    saved: state.toString(),
    interrupts: interruptions.length,
    approvals: approvalsOf(await holds(state)),
    seen: JSON.stringify(model.lastCall?.request.input ?? null),
  };
}

async function answered(agent: Agent<Scope>, saved: string, answers: Answers) {
  const state = await RunState.fromString<Scope, Agent<Scope>>(agent, saved);
  if (answers === "framework alone") {
    for (const interruption of state.getInterruptions()) {
      state.approve(interruption, { alwaysApprove: true });
    }
    return state;
  }
  for (const [id, allow] of answers) {
    await answer(state, holdFor(await holds(state), id), approver, allow);
  }
  return state;
}

export const driver: Driver = {
  start: (setup) => converse(toolsOf(setup), mockModel(setup.turns), setup.scope),
  resume: (setup, saved, answers) => converse(toolsOf(setup), mockModel(setup.turns), { saved, answers }),
  image: (source) => {
    return { type: "image", image: URL.canParse(source) ? source : { data: source, mediaType: "image/png" } };
  },
};
