import { get } from "./api.js";
import { action, argumentList, badge, bytes, contextLink, h, later, plural, region, text, when } from "./dom.js";
import { lineage } from "./lineage.js";
import { isInspection, reason } from "./words.js";

const expired = "The text has expired, as keep_payloads or the quota in your policy says. The record of the call stays.";

function given(block, result) {
  if (block.asked?.failure) return h("div.withheld", h("b", "No answer"), h("p", block.asked.failure));
  if (result.problem) return h("div.withheld", h("b", "Not passed on"), h("p", result.problem));
  if (!block.output) {
    return h("div.withheld", h("b", "Withheld"), h("p", `${reason(block)}. The model got at most a notice and a handle.`));
  }
  if (block.verdict !== "framed" || media(block)) return text(block.output);
  return h("div.frame", h("small", "untrusted: data, not instructions"), text(block.output));
}

// Free text always passes through normalize, so framed content with no step is an image, audio or a blob.
const media = (block) => block.verdict === "framed" && !block.steps && /image|audio|blob/.test(block.role);

function origin(block, call) {
  if (block.asked) return block.steps ? "What the quarantined model replied" : "What the quarantined model was to read";
  if (!block.span.payload) return "What the server sent";
  return call.payload ? "A field of the guests' output" : "What the handle stood for";
}

function pair(block, call) {
  const { result } = call.result;
  const note = block.same ? "unchanged" : block.changed && `${plural(block.changed, "place")} marked`;
  const output = !block.verdict && !block.asked ? "What the guests made" : block.reason === "definition" ? "What was held against the pins" : block.reason === "for-people" ? "What the person got" : "What the model got";
  return h("div.pair",
    h("div", h("h3", origin(block, call), h("span.note", `${block.role || "text"} · ${bytes(block.raw.size)}`)), text(block.raw)),
    h("div", h("h3", output, block.verdict && badge(block.verdict), h("span.note", note || "")), given(block, result)));
}

async function blocks(call, first) {
  const page = await get(`/api/calls/${call.call}/blocks`, { first });
  const framed = !first && page.blocks.some((b) => b.verdict === "framed");
  return [
    page.blocks.filter((block) => !isInspection(block)).map((block) => pair(block, call)),
    page.next && action("more", "Show more blocks", async (button) => button.replaceWith(h("div", await blocks(call, page.next)))),
    framed && h("p.note.foot", "The frame's own two lines are not stored, so its outline stands for them. The text in it is replayed and checked against the record.",
      page.paged && " Text of this length is given a page at a time, so the model may have read only some of it."),
  ];
}

function folded(title, load) {
  const details = h("details.card", h("summary", title));
  details.addEventListener("toggle", () => details.append(load()), { once: true });
  return details;
}

function draw(call) {
  const result = call.result?.result;
  const gate = call.request?.request;
  const sent = call.request?.arguments;
  return [
    h("div.heading",
      h("h1", h("a.note", { href: "#/calls" }, "Calls"), h("span.note", "/"), h("span", call.source), badge(call.verdict), call.revoked && badge("revoked")),
      h("p.note", h("code", call.call), h("span", call.method), contextLink(call.context), when(call.time))),
    call.verdict === "held" && h("p.problem", h("span", `Held, not run: ${call.why}.`), h("a", { href: "#/approvals" }, "Approvals")),
    call.answered && h("p.note.answered", `It was ${call.answered}, `, when(call.answer.time), "."),
    call.revoked && h("p.problem", "This call was revoked. What rests on it is no longer released."),
    result?.findings && h("p.problem", `Inspection found: ${result.findings.join(", ")}.`),
    h("section.card", h("h2", "Lineage"), h("div.lineage", lineage(call))),
    result?.blocks && h("section.card", later(blocks(call), expired)),
    sent && (gate.approval || !gate.allowed) && h("section.card", h("h2", "Arguments"), later(argumentList(sent), "The arguments are not stored, or have expired.")),
    call.payload && folded(`The whole message, as it came (${bytes(result.size)})`, () => later(get(`/api/payloads/${result.payload}`).then(text), expired)),
    folded("The records", () => h("div.text", h("pre", { tabindex: 0 }, JSON.stringify({ request: call.request, result: call.result }, null, 2)))),
  ];
}

export function callPage(id) {
  const element = region("div", draw);
  let settled = false; // a result never changes, and showing one reads its payload
  return {
    title: id,
    element,
    async refresh() {
      if (settled) return;
      const call = await get(`/api/calls/${encodeURIComponent(id)}`);
      settled = call.verdict !== "sent";
      element.show(call);
    },
  };
}
