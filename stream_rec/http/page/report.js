// What each placement and variant has earned.

import { ask } from "./api.js";
import { dateTime, html, number, percent, select, whole } from "./dom.js";
import { plot } from "./plot.js";

const signed = new Intl.NumberFormat("en", { style: "percent", signDisplay: "exceptZero", maximumFractionDigits: 1 }).format;
const RATES = {
  click_through: ["Clicks per item shown", percent],
  conversion: ["Share of users who bought", percent],
  revenue_per_user: ["Revenue per user", number],
};
const STATES = { winner: "good", "no difference": "good", "split mismatch": "bad", "no experiment": "good" };

function table({ variants, control, experiment }) {
  const row = (title, cell) => html("tr", {}, html("th", { scope: "row" }, title), ...variants.map((each) => html("td", {}, ...cell(each))));
  const rateRow = ([key, [title, format]]) => row(title, ({ rates, lifts }) => [
    rates[key] === null ? "–" : format(rates[key]),
    lifts?.[key] && html("small", {}, `${signed(lifts[key].estimate)} (${signed(lifts[key].low)} to ${signed(lifts[key].high)})`),
  ]);
  const heads = variants.map(({ variant }, at) =>
    html("th", { scope: "col", class: `series-${at % 4}` }, variant === control ? `${variant} (control)` : variant || "all"));
  return html("div", { class: "table" }, html(
    "table", {},
    html("thead", {}, html("tr", {}, html("td", {}), ...heads)),
    html(
      "tbody", {},
      row("Users", ({ users }) => [whole(users)]),
      row("Items shown", ({ impressions }) => [whole(impressions)]),
      ...Object.entries(RATES).map(rateRow),
      experiment && row("Verdict", ({ verdict }) => [verdict]),
    ),
  ));
}

function plots({ variants, control, experiment }) {
  const days = [...new Set(variants.flatMap((each) => each.days.map(({ day }) => day)))].sort();
  const span = Date.parse(days.at(-1)) - Date.parse(days[0]);
  const places = days.map((day) => (span ? (Date.parse(day) - Date.parse(days[0])) / span : 0.5));
  const draw = (title, format, read) => plot(title, format, places, variants.flatMap(({ variant, days: own }, colour) => {
    const series = read(variant, days.map((wanted) => own.find(({ day }) => day === wanted)));
    return series ? [{ name: variant || "all", colour, ...series }] : [];
  }), [days[0], days.at(-1)]);
  const rates = Object.entries(RATES).map(([key, [title, format]]) =>
    draw(`${title}, so far`, format, (_, readings) => ({ values: readings.map((each) => each?.rates[key] ?? null) })));
  const lifts = Object.entries(experiment ? RATES : {}).map(([key, [title]]) =>
    draw(`${title}: lift over ${control}`, signed, (variant, readings) => variant !== control && {
      values: readings.map((each) => each?.lifts?.[key]?.estimate ?? null),
      band: readings.map((each) => each?.lifts?.[key] ? [each.lifts[key].low, each.lifts[key].high] : null),
    }));
  return days.length ? [rates, lifts].map((figures) => html("div", { class: "plots" }, ...figures)) : [];
}

function card(placement, confidence) {
  const kind = !placement.experiment ? "outside experiments" : placement.latest ? "experiment" : "earlier experiment";
  const intervals = ` A lift's true value lies in its range with ${percent(confidence)} confidence, however often you look.`;
  return html(
    "section", {},
    html("h2", {}, `${placement.placement}: ${kind}`),
    html("p", { class: "verdict", "data-state": STATES[placement.verdict] ?? "waiting" }, placement.summary),
    html("p", { class: "faint" }, `From ${dateTime(placement.since)} to ${dateTime(placement.until)}.`, placement.experiment && intervals),
    placement.closed && html("p", { class: "notice" }, "This experiment counts no more, as its memory was needed."),
    table(placement),
    ...plots(placement),
  );
}

let shown = null, readAt = null, asking = false;

export async function refreshReport() {
  if (asking) return; // an answer may take longer than the pause between two refreshes
  asking = true;
  let notice = "";
  try {
    const report = await ask("v1/report");
    readAt = Date.now();
    if (JSON.stringify(report) !== shown) select("#report").replaceChildren(...report.placements.map((each) => card(each, report.confidence)));
    shown = JSON.stringify(report);
    if (!report.placements.length) notice = "There is nothing to report yet: no shown list has arrived with its request id.";
    select("#report").classList.remove("stale");
  } catch (error) {
    notice = `${error.message}${readAt ? ` The report below is of ${dateTime(readAt)}.` : ""}`;
    select("#report").classList.add("stale");
  }
  asking = false;
  Object.assign(select("#report-summary"), { textContent: notice, hidden: !notice });
}
