// The record's terms, in plain words.
const reasons = {
  trusted: "From a trusted source",
  bounded: "Fits a bounded type",
  witnessed: "Free text that the host fetched",
  unobserved: "Free text from a server",
  definition: "A definition, guarded by its pin",
  "for-people": "Meant for a person",
  "unknown-taint": "Its taint is unknown",
  "guest-failed": "A guest failed on it",
  "broken-chain": "Its chain does not add up",
  "unknown-media": "Unknown media type",
};

const rules = { write: "Not read-only", url: "An address that no server showed", private: "Could carry private data", handle: "Passes withheld text" };

export function reason({ verdict, reason }) {
  if (verdict === "sent") return "No result yet";
  if (verdict === "held") return (reason ?? "").split(", ").map((rule) => rules[rule] ?? rule).join(" · ");
  return reasons[reason] ?? reason ?? "";
}

const allowed = ({ rule, subject }) => ({
  write: "writes",
  url: subject ? `any address at ${subject}` : "any web address",
  private: subject ? `private data from ${subject}` : "private data",
  handle: subject ? `withheld text in “${subject}”` : "withheld text",
})[rule] ?? rule;

const scope = ({ context, server, tool }) =>
  `through ${tool ? `${server}/${tool}` : server ? `any tool of ${server}` : "any server"}, in ${context ? `the context ${context}` : "every context"}`;

// An inspection looks at a block of unknown taint, and gives nobody its output.
export const isInspection = (block) => !block.verdict && block.steps?.length === 1 && block.steps[0].guest === "inspect";

// granted says what some standing grants let through.
export function granted(grants) {
  return [...Map.groupBy(grants, scope)].map(([where, some]) => `${some.map(allowed).join(" and ")} ${where}`).join("; ");
}
