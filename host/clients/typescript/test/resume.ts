// Answers a saved run's hold and resumes it, in a process that knows nothing of its start.
import { quarantine } from "./service.ts";
import { drivers } from "./drivers/driver.ts";
import type { Mail, Setup } from "./drivers/driver.ts";

export interface Job {
  framework: string;
  scope: Setup["scope"];
  saved: string;
  id: string;
}

const { framework, scope, saved, id } = JSON.parse(process.argv[2] ?? "") as Job;
const driver = await drivers[framework as keyof typeof drivers]();
const sent: Mail[] = [];
const tools = [{ name: "send", run: (mail: Mail) => sent.push(mail) }];
const { interrupts } = await driver.resume({ quarantine, scope, tools, turns: [] }, saved, [[id, "once"]]);
console.log(JSON.stringify({ sent, interrupts }));
