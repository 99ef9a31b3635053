import { get, query } from "./api.js";
import { chart } from "./chart.js";
import { action, badge, bytes, callHref, empty, h, moment, region, table, when } from "./dom.js";
import { reason } from "./words.js";

const verdicts = ["cleared", "framed", "quarantined", "held", "refused", "sent"];
const periods = [["1", "Last hour"], ["24", "Last 24 hours"], ["168", "Last 7 days"], ["720", "Last 30 days"]];
const pageSize = 50;
const rounds = 25; // searches in a row, before the person is asked whether to go on
const known = { contexts: [], servers: [] };

function filterBar(filters) {
  const go = (change) => (location.hash = `#/calls${query({ ...filters, ...change })}`);
  const select = (name, any, options, value = filters[name], also = {}) =>
    h("select", { "aria-label": name === "last" ? "time" : name, "data-key": name, "data-set": Boolean(value), onchange: ({ target }) => go({ [name]: target.value, ...also }) },
      [["", any], ...options].map(([v, label]) => h("option", { value: v, selected: v === (value ?? "") }, label)));
  const named = (names, chosen) => [...new Set([...names, chosen].filter(Boolean))].map((name) => [name, name]);
  const range = filters.since && filters.until && Date.parse(filters.since) + Date.parse(filters.until) ? [["range", `${moment(filters.since)} to ${moment(filters.until)}`]] : [];
  return region("div.filters", ({ contexts, servers }) => h("div", { role: "search" },
    select("context", "All contexts", named(contexts, filters.context)),
    select("server", "All servers", named(servers.toSorted(), filters.server)),
    select("verdict", "All verdicts", named(verdicts)),
    select("last", "Any time", [...periods, ...range], range.length ? "range" : filters.last, { since: "", until: "" }),
    h("label", h("input", { type: "checkbox", "data-key": "all", checked: Boolean(filters.all), onchange: ({ target }) => go({ all: target.checked ? 1 : "" }) }), "Protocol messages"),
    query(filters) && h("a", { href: "#/calls" }, "Clear filters")));
}

function row(call) {
  const [server, ...tool] = call.source.split("/");
  return h("tr",
    h("td.time", when(call.time)),
    h("td.verdict", badge(call.verdict)),
    h("td.source", h("a", { href: callHref(call.call), "data-key": call.call, "data-stop": true }, tool.length ? [h("span.note", `${server} / `), tool.join("/")] : server),
      call.method.startsWith("quarantine_") && call.method !== tool[0] && h("span.note", ` · ${call.method.replace("quarantine_", "")}`)),
    h("td.context", { title: call.context }, call.context),
    h("td.why.note", reason(call)),
    h("td.size.note", call.size ? bytes(call.size) : ""));
}

export function callsPage(filters) {
  const { context, server, verdict, all, until, last } = filters;
  const since = last > 0 ? new Date(Date.now() - last * 3600e3).toISOString() : filters.since;
  const search = (range) => get("/api/calls", { context, server, verdict, all, since, until, ...range });
  // calls is all that match from the record `newest` down to just after `next`.
  const state = { calls: [], next: undefined, reached: undefined, searching: false };
  let newest, wanted = pageSize;

  function merge(calls) {
    const seen = new Set();
    state.calls = [...calls, ...state.calls].sort((a, b) => b.seq - a.seq).filter((c) => !seen.has(c.call) && seen.add(c.call));
    if (verdict) state.calls = state.calls.filter((c) => c.verdict === verdict);
    if (state.calls.length > wanted) state.next = state.calls.splice(wanted)[0].seq;
  }

  async function searchBack() {
    state.searching = true;
    try {
      for (let n = 0; n < rounds && state.next && state.calls.length < wanted && (n === 0 || element.isConnected); n++) {
        draw();
        const from = state.next;
        const page = await search({ from });
        if (from !== state.next) break;
        Object.assign(state, { next: page.next, reached: page.reached });
        merge(page.calls);
      }
    } finally {
      state.searching = false;
      draw();
    }
  }

  const list = region("div", ({ calls, next, reached, searching }) => {
    const full = calls.length >= wanted;
    const older = action("", full ? "Show older calls" : "Search further back", () => ((wanted = calls.length + pageSize), searchBack()), { "data-key": "older" });
    return [
      calls.length > 0 && table("calls", ["Time", "Verdict", "Source", "Context", "Why", "Size"], calls.map(row)),
      !calls.length && !next && (query(filters)
        ? empty("No call matches", "Nothing in the log fits these filters. ", h("a", { href: "#/calls" }, "Clear them"), ".")
        : empty("No calls yet", "Run ", h("code", "quarantine init"), " to guard your agent's servers. Each tool call then appears here as it happens.")),
      next && h("div.older", !full && h("span.note", `${searching ? "Searching" : "Searched"} back to ${reached ? moment(reached) : "older calls"}${searching ? "…" : "."}`), older),
    ];
  });
  const bar = filterBar(filters);
  const graph = chart(filters);
  const element = h("div", h("h1.unseen", "Calls"), graph, h("section.card", bar, list));
  const draw = () => list.show(state);

  function offer({ contexts = [], servers = [] }) {
    known.contexts = [...new Set([...known.contexts, ...contexts])];
    known.servers = [...new Set([...known.servers, ...servers])];
    if (!bar.querySelector("select:focus")) bar.show(known); // redrawing would close its open list
  }

  async function refresh() {
    const first = newest === undefined;
    const news = first || verdict !== "sent" ? { after: newest } : { after: newest, verdict: "" }; // a result takes its call off that list
    const [page, tallies] = await Promise.all([search(news), get("/api/tallies")]);
    if (first || page.next) Object.assign(state, { calls: [], next: page.next, reached: page.reached });
    newest = page.from;
    merge(page.calls);
    offer({ contexts: page.calls.map((c) => c.context), servers: page.calls.map((c) => c.source.split("/")[0]) });
    graph.update(tallies);
    draw();
    if (first) get("/api/names").then(offer, () => {}); // the filters work without them
    if (page.next && state.calls.length < wanted && !state.searching) searchBack().catch(() => {}); // the button tries again, and says why
  }

  return { title: "Calls", element, refresh };
}
