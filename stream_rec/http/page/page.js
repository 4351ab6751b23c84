import { html, plot } from "./plot.js";

const REFRESH_MS = 2000, STATUS_TIMEOUT_MS = 4000, QUERY_TIMEOUT_MS = 10000;

const number = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const percent = new Intl.NumberFormat("en", { style: "percent", maximumSignificantDigits: 2 }).format;

// Each gives a series' value from a point and the one before it.
const level = (key) => (now) => now[key];
const share = (key, limit) => (now) => (now[limit] ? now[key] / now[limit] : null);
const rate = (key) => (now, before) =>
  (before?.[key] ?? null) === null || now[key] === null
    ? null
    : Math.max(now[key] - before[key], 0) / (now.time - before.time); // a rollback restarts the count of evictions
const sum = (...readers) => (now, before) => {
  const known = readers.map((read) => read(now, before)).filter((value) => value !== null);
  return known.length ? known.reduce((total, value) => total + value) : null;
};
const age = (key) => (now) => (now[key] === null ? null : Math.max(now.time - now[key], 0));

const PLOTS = {
  keeping_up: [
    ["Messages a second", number, { accepted: rate("accepted"), ignored: rate("ignored"), rejected: rate("rejected") }],
    ["Messages waiting", number, { lag: level("lag_messages") }],
  ],
  learning: [
    ["Next click in the top 20", percent, { model: level("hit_rate"), trending: level("trending_hit_rate") }],
    ["Training loss", number, { loss: level("loss") }],
  ],
  serving: [
    ["Queries a second", number, { all: rate("requests"), fallback: rate("fallbacks"), failed: rate("failed_requests") }],
    ["Seconds since the last snapshot", number, { age: age("snapshot_time") }],
  ],
  safe: [
    ["Share of the limit", percent, {
      memory: share("memory", "max_memory"), users: share("users", "max_users"), items: share("items", "max_items"),
    }],
    ["Dropped a second", number, {
      "users evicted": rate("evicted_users"),
      "items evicted": rate("evicted_items"),
      expired: sum(rate("expired_users"), rate("expired_items")),
    }],
  ],
};

const select = (selector) => document.querySelector(selector);

async function get(path, timeout, parameters = {}) {
  // Relative, to work behind a proxy's prefix; without any password in the address, which fetch refuses.
  const url = new URL(`${path}?${new URLSearchParams(parameters)}`, location.origin + location.pathname);
  const response = await fetch(url, { signal: AbortSignal.timeout(timeout) });
  const body = await response.json();
  if (!response.ok) throw new Error(body.error);
  return body;
}

function showVerdict(node, { state, text, alerts = [] }) {
  node.dataset.state = state;
  node.title = alerts.length ? `In the runbook: ${alerts.join(", ")}` : "";
  if (node.textContent !== text) node.textContent = text;
}

function showPlots(points, endLabel) {
  const times = points.map((point) => point.time);
  for (const [question, plots] of Object.entries(PLOTS)) {
    const figures = plots.map(([title, format, readers]) => {
      const series = Object.entries(readers).map(([name, read]) =>
        [name, points.map((point, at) => read(point, points[at - 1]))]);
      return plot(title, format, times, Object.fromEntries(series), endLabel);
    });
    select(`#${question} .plots`).replaceChildren(...figures);
  }
}

let lastContact = null;

function showStatus({ verdicts, points }) {
  lastContact = { points, time: new Date().toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "medium" }) };
  showVerdict(select("#overall"), verdicts.overall);
  for (const question of Object.keys(PLOTS)) showVerdict(select(`#${question} .verdict`), verdicts[question]);
  showPlots(points, null);
}

function showNoContact(reason) {
  showVerdict(select("#overall"), { state: "bad", text: `stream-rec does not answer: ${reason}` });
  const text = lastContact ? `Unknown: no contact since ${lastContact.time}.` : "Unknown: no contact.";
  for (const question of Object.keys(PLOTS)) showVerdict(select(`#${question} .verdict`), { state: "unknown", text });
  if (lastContact) showPlots(lastContact.points, "last contact");
}

async function refresh() {
  try {
    showStatus(await get("status.json", STATUS_TIMEOUT_MS));
  } catch (error) {
    showNoContact(error.message);
  }
  setTimeout(refresh, REFRESH_MS);
}

const form = select("form");
let latestQuestion = 0;

function listItem({ item, title, score }) {
  const button = html("button", { type: "button", title: `Items like ${item}` }, title || item);
  button.addEventListener("click", () => {
    form.kind.value = "item";
    form.subject.value = item;
    ask();
  });
  return html("li", {}, html("small", {}, score.toFixed(2)), button);
}

function summaryOf(answer, kind, id) {
  if (!answer.items.length) return "There is nothing to recommend yet.";
  const source = answer.snapshot === null ? "the live model" : `snapshot ${answer.snapshot}`;
  if (!id) return `Trending, from ${source}. Pick an item to see others like it.`;
  if (!answer.personal) return `Nothing is known of ${kind} ${id}, so this is what is trending.`;
  return `${kind === "user" ? "For user" : "Like item"} ${id}, from ${source}.`;
}

async function ask() {
  const kind = form.kind.value, id = form.subject.value, question = ++latestQuestion;
  const query = !id ? "trending" : kind === "user" ? "recommend" : "similar";
  let summary, items = [];
  try {
    const answer = await get(`v1/${query}`, QUERY_TIMEOUT_MS, { ...(id && { [kind]: id }), titles: true });
    [summary, items] = [summaryOf(answer, kind, id), answer.items];
  } catch (error) {
    summary = error.message;
  }
  if (question !== latestQuestion) return;
  select("#summary").textContent = summary;
  select("#items").replaceChildren(...items.map(listItem));
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  ask();
});
refresh();
ask();
