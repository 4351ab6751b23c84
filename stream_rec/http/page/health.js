// The four questions about the service, each with its verdict and plots.

import { ask } from "./api.js";
import { dateTime, number, percent, select } from "./dom.js";
import { plot } from "./plot.js";

const SHORTEST_SPAN_SECONDS = 30;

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
    ["Messages a second", number, {
      learnt: rate("accepted"), "not of use": rate("ignored"), unreadable: rate("rejected"),
    }],
    ["Messages still to be read", number, { waiting: level("lag_messages") }],
  ],
  learning: [
    ["How often the next click was among 20 suggestions", percent, {
      "stream-rec": level("hit_rate"), trending: level("trending_hit_rate"),
    }],
    ["Users and items known", number, { users: level("users"), items: level("items") }],
  ],
  serving: [
    ["Lists asked for, a second", number, {
      all: rate("requests"), "not personal": rate("fallbacks"), failed: rate("failed_requests"),
    }],
    ["Seconds since the model was last saved", number, { seconds: age("snapshot_time") }],
  ],
  safe: [
    ["How full it is", percent, {
      memory: share("memory", "max_memory"), users: share("users", "max_users"), items: share("items", "max_items"),
    }],
    ["Forgotten, a second", number, {
      "users, for room": rate("evicted_users"),
      "items, for room": rate("evicted_items"),
      "by age": sum(rate("expired_users"), rate("expired_items")),
    }],
  ],
};

function showVerdict(node, { state, text, alerts = [] }) {
  node.dataset.state = state;
  node.title = alerts.length ? `In the runbook: ${alerts.join(", ")}` : "";
  if (node.textContent !== text) node.textContent = text;
}

function showPlots(points, current) {
  const end = points.at(-1).time, span = Math.max(end - points[0].time, SHORTEST_SPAN_SECONDS);
  const length = span < 120 ? `${Math.round(span)} s` : `${Math.round(span / 60)} min`;
  const ends = current ? [`${length} ago`, "now"] : [`${length} earlier`, "last contact"];
  const places = points.map(({ time }) => 1 - (end - time) / span);
  for (const [question, plots] of Object.entries(PLOTS)) {
    const figures = plots.map(([title, format, readers]) => {
      const series = Object.entries(readers).map(([name, read]) =>
        ({ name, values: points.map((point, at) => read(point, points[at - 1])) }));
      return plot(title, format, places, series, ends);
    });
    select(`#${question} .plots`).replaceChildren(...figures);
  }
  select("#health").classList.toggle("stale", !current);
}

let lastContact = null;

// Gives the status, or null if there is no contact.
export async function refreshHealth() {
  const status = await ask("status.json").catch((error) => {
    showVerdict(select("#overall"), { state: "bad", text: error.message });
    return null;
  });
  if (status) {
    lastContact = { points: status.points, time: Date.now() };
    showVerdict(select("#overall"), status.verdicts.overall);
  }
  const text = lastContact ? `Unknown: no contact since ${dateTime(lastContact.time)}.` : "Unknown: no contact.";
  for (const question of Object.keys(PLOTS)) {
    showVerdict(select(`#${question} .verdict`), status?.verdicts[question] ?? { state: "unknown", text });
  }
  if (lastContact) showPlots(lastContact.points, Boolean(status));
  return status;
}
