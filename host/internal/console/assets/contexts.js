import { get, post } from "./api.js";
import { action, badge, cause, contextLink, count, empty, h, region, sentence, table, toast, when } from "./dom.js";

function confirmReset(context, done) {
  const dialog = h("dialog.card", { onclose: () => dialog.remove(), "aria-label": "Reset the context" },
    h("h3", `Reset ${context.name}?`),
    h("p", "Do this only if that conversation has ended or been cleared. If the model still holds untrusted text, its calls will no longer be held."),
    h("div", h("button", { onclick: () => dialog.close(), autofocus: true }, "Cancel"), action("danger", "Reset context", async () => {
      dialog.close();
      await post("/api/contexts/reset", context.since);
      toast("The context is clean.");
      await done();
    })));
  document.body.appendChild(dialog).showModal();
}

export function contextsPage() {
  const filter = h("input", { type: "search", placeholder: "Find a context", "aria-label": "Find a context", oninput: () => refresh().catch((error) => toast(sentence(error.message))) });
  const row = (c) => {
    const link = contextLink(c.name);
    Object.assign(link.dataset, { key: c.name, stop: true });
    return h("tr",
      h("td.name", link, c.parent && h("div.note", `child of ${c.parent}`)),
      h("td", badge(c.taint ? "tainted" : "clean")),
      h("td.because", c.taint && h("div", "Because ", cause(c.taint)), c.private && h("div.note", `Has read private data from ${c.private.join(", ")}`)),
      h("td.note", c.posture),
      h("td.time", when(c.created)),
      h("td.end", (c.taint || c.private) && h("button", { onclick: () => confirmReset(c, refresh), "data-key": `reset ${c.name}` }, "Reset")));
  };
  const list = region("div", ({ contexts, matching, name }) => [
    contexts.length ? table("contexts", ["Context", "State", "Why", "Posture", "Started", ""], contexts.map(row))
      : name ? empty("No context matches", "Try a shorter part of its name.") : empty("No contexts yet", "One appears with an agent's first guarded call."),
    matching > contexts.length && h("p.note.foot", `These are the newest ${contexts.length} of ${count(matching)}. Find the others by name.`),
  ]);
  async function refresh() {
    const name = filter.value;
    const page = await get("/api/contexts", { name });
    if (name === filter.value) list.show({ ...page, name });
  }
  const heading = h("div.heading", h("h1", "Contexts"), h("p.note", "A context is one model's conversation. Once it has read untrusted text, its risky calls wait for you."));
  return { title: "Contexts", refresh, element: h("div", heading, h("section.card", h("div.filters", h("div", { role: "search" }, filter)), list)) };
}
