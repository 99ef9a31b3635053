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

// grant says what a standing grant lets through.
export function grant({ rule, context, server, tool, subject }) {
  const what = {
    write: "writes",
    url: subject ? `any address at ${subject}` : "any web address",
    private: subject ? `private data from ${subject}` : "private data",
    handle: subject ? `withheld text in “${subject}”` : "withheld text",
  }[rule] ?? rule;
  return `${what} through ${tool ? `${server}/${tool}` : server ? `any tool of ${server}` : "any server"}, in ${context ? `the context ${context}` : "every context"}`;
}
