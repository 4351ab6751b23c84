// The form for trying a list, and its answer.

import { current, go } from "./address.js";
import { latestOnly } from "./api.js";
import { button, dateTime, html, select } from "./dom.js";
import { facts, itemRow } from "./items.js";
import { showPerson } from "./person.js";
import { PARAMETER, PLACEMENT, QUERIES, asCurl, asSettings, parameterNames, placementName, requestOf } from "./trial.js";

const TYPING_MS = 400, FRESH_MS = 30000, MOST_FIELDS = 32;

const form = select("#trial"), controls = form.elements;
const askList = latestOnly(), askTitles = latestOnly(), askPlacements = latestOnly(), askAttributes = latestOnly();
let placements = {}, attributes = {}, earlier = null, answeredAt = null, typing, aging;

const option = (value, text) => html("option", { value }, text);
const show = (control, visible) => (control.closest("label").hidden = !visible);

function fillForm(fields, { rules }) {
  const named = Object.keys(placements).map((name) => option(PLACEMENT + name, `Placement: ${name}`));
  controls.list.replaceChildren(...Object.entries(QUERIES).map(([name, [title]]) => option(name, title)), ...named);
  const variants = Object.keys(placements[placementName(fields)]?.variants ?? {});
  controls.variant.replaceChildren(option("", "the user's own"), ...variants.map((name) => option(name, name)));
  controls.max_per.replaceChildren(option("", "no limit"), ...["categories", ...Object.keys(attributes)].map((name) => option(name, name)));
  const names = parameterNames(rules).map((name) => PARAMETER + name), held = select("#parameters");
  if (held.dataset.names !== names.join()) held.replaceChildren(...names.map((name) => html("label", {}, `Value of ${name}`, html("input", { name }))));
  held.dataset.names = names.join();

  const values = { list: "recommend", where: rules.where, ...fields };
  for (const control of [...controls].filter(({ name }) => name)) {
    if (control.value !== (values[control.name] ?? "")) control.value = values[control.name] ?? "";
  }
  show(controls.variant, variants.length);
  const known = Object.entries(attributes).map(([name, type]) => `${name} (${type})`);
  select("#attributes").textContent = known.length ? `Attributes: ${known.join(", ")}.` : "The catalogue has no attributes yet.";
}

function markStale(reason) {
  if (!answeredAt) return;
  select("#age span").textContent = `This list is of ${dateTime(answeredAt)}. ${reason}`;
  select("#age").hidden = false;
  select("#lists").classList.add("stale");
}

function showAnswer(summary, rows = [], failed = false) {
  for (const node of form.querySelectorAll(".error")) node.remove();
  for (const control of controls) control.removeAttribute("aria-invalid");
  Object.assign(select("#summary"), { textContent: summary, className: failed ? "error" : "" });
  select("#items").replaceChildren(...rows);
  select("#age").hidden = true;
  select("#lists").classList.remove("stale");
  clearTimeout(aging);
  answeredAt = rows.length ? Date.now() : null;
  aging = setTimeout(markStale, FRESH_MS, "It may have changed since.");
}

function showError({ message, parameter, position }) {
  const control = ["where", "boost", "max_per"].includes(parameter) && controls[parameter];
  showAnswer(control ? "There is no list until the marked field is put right." : message, [], true);
  if (!control) return;
  const text = [...control.value]; // the server counts characters, not UTF-16 units
  const place = Number.isInteger(position) &&
    html("code", {}, text.slice(0, position).join(""), html("mark", {}, text[position] ?? " "), text.slice(position + 1).join(""));
  control.setAttribute("aria-invalid", "true");
  (control.closest(".pair") ?? control.closest("label")).after(html("p", { class: "error", role: "alert" }, place, message));
}

function summaryOf(answer, { body, rules }) {
  const variant = answer.variant ? ` Variant: ${answer.variant}.` : "";
  if (answer.holdout) return `Here the site shows a list of its own.${variant}`;
  if (!answer.items.length) return `No item qualifies.${variant}`;
  const item = body.item ?? body.cart?.[0];
  const subject = item ? `item ${item}` : body.user ? `user ${body.user}` : "a new visitor";
  const unknown = !answer.personal && (item || body.user) && !answer.variant && !["trending", "newest"].includes(rules.query);
  const source = answer.snapshot === null ? "the live model" : `snapshot ${answer.snapshot}`;
  return unknown ? `Nothing is known of ${subject}, so this is what is popular.` : `For ${subject}, from ${source}.${variant}`;
}

function change(before, now) {
  const text = before < 0 ? "new" : before > now ? `▲ ${before - now}` : before < now ? `▼ ${now - before}` : "";
  return html("span", { class: "change", title: "Beside the list before" }, text);
}

async function answer(fields, request) {
  askList();
  if (request.missing) return showAnswer(`This list needs ${request.missing === "item" ? "an item" : "a user"}.`);
  markStale("A new one is on its way.");
  const shown = { titles: true, explain: request.rules.explain !== false, fields: Object.keys(attributes).slice(0, MOST_FIELDS) };
  try {
    const list = await askList(request.path, { ...request.body, ...shown });
    const subject = JSON.stringify([fields.user, request.body.item, request.body.cart]);
    const before = earlier?.subject === subject && earlier.items, mentioned = JSON.stringify(request.rules);
    showAnswer([summaryOf(list, request), ...(list.hints ?? [])].join(" "), list.items.map((each, at) => itemRow(
      { ...each, attributes: each.fields },
      [html("small", { class: "reason" }, each.reasons?.map(({ text }) => text).join("; ")), html("small", {}, facts(each.fields ?? {}, mentioned))],
      html("span", { class: "place" }, `${at + 1}`),
      before && change(before.indexOf(each.item), at),
    )));
    earlier = { subject, items: list.items.map(({ item }) => item) };
  } catch (error) {
    showError(error);
  }
}

export async function refreshLists() {
  try {
    const [named, listed] = await Promise.all([askPlacements("v1/placements"), askAttributes("v1/attributes")]);
    [placements, attributes] = [named.placements, Object.fromEntries(listed.attributes.map((each) => [each.name, each.is_list ? "list" : each.type]))];
  } catch (error) {
    return showError(error);
  }
  if (typing) return; // the form is ahead of the address
  const fields = current(), request = requestOf(fields, placements);
  fillForm(fields, request);
  select("#settings").textContent = asSettings(fields, request.rules, placements);
  select("#curl").textContent = asCurl(request);
  showPerson(fields.user);
  await answer(fields, request);
}

export const noteNoContact = () => markStale("There is no contact with stream-rec.");

async function findTitles({ target: { value: title } }) {
  askTitles();
  if (!title.trim()) return select("#found").replaceChildren();
  const pick = (item) => go({ item, ...(QUERIES[requestOf(current(), placements).rules.query]?.[1] ?? "user") === "user" && { list: "similar", variant: undefined } });
  const nodes = await askTitles("v1/items", { title }).then(
    ({ items }) => (items.length ? items.map((each) => button(each.title, () => pick(each.item))) : ["No title has those words."]),
    (error) => [error.message],
  );
  select("#found").replaceChildren(...nodes);
}

const edits = {};

function applyEdits() {
  const before = location.hash;
  typing = clearTimeout(typing);
  go(edits);
  for (const name of Object.keys(edits)) delete edits[name];
  if (location.hash === before) refreshLists();
}

let searching;
form.addEventListener("input", (event) => {
  const { name, value, tagName } = event.target;
  if (!name) {
    clearTimeout(searching);
    searching = setTimeout(findTitles, TYPING_MS, event);
    return;
  }
  // An empty filter is kept, as it overrides a placement's own.
  edits[name] = value || name === "where" ? value : undefined;
  if (name === "list") edits.variant = undefined;
  if (["list", "variant"].includes(name) && placementName({ ...current(), ...edits }) !== null) edits.where = undefined;
  askList();
  markStale("The query has changed.");
  clearTimeout(typing);
  typing = setTimeout(applyEdits, tagName === "SELECT" ? 0 : TYPING_MS);
});
form.addEventListener("submit", (event) => event.preventDefault());
select("#age button").addEventListener("click", refreshLists);

// The text is selected too, since a page served over plain HTTP may have no clipboard.
for (const copy of document.querySelectorAll("[data-copies]")) {
  copy.addEventListener("click", () => {
    getSelection().selectAllChildren(select(`#${copy.dataset.copies}`));
    document.execCommand("copy");
  });
}
