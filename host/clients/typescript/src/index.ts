export { Approver } from "./approver.ts";
export type { Allow, Approval, ApprovalList, ApprovalStatus, ApproverOptions } from "./approver.ts";
export type { ConnectionOptions, WaitOptions } from "./connection.ts";
export { textOf } from "./content.ts";
export type { Block, ToolResult } from "./content.ts";
export { QuarantineError } from "./error.ts";
export type { GuardOptions } from "./guard.ts";
export { Quarantine } from "./quarantine.ts";
export type { Admitted, Allowed, Arguments, Call, Held, Posture, Scope } from "./quarantine.ts";
