// Turns what the form says into a request, and that into settings or a curl line.

import { urlOf } from "./api.js";

export const QUERIES = {
  recommend: ["For a user"],
  similar: ["Like an item", "item"],
  bought_together: ["Bought with an item", "cart"],
  buy_again: ["Due to be bought again", "user"],
  trending: ["Trending"],
  newest: ["Newest"],
};
export const PLACEMENT = "placement:", PARAMETER = "$";
const SPLIT_KEYS = ["experiment", "control", "share", "holdout"], NOT_RULES = ["variants", ...SPLIT_KEYS];

const without = (object, keys) => Object.fromEntries(Object.entries(object).filter(([key]) => !keys.includes(key)));

export const placementName = ({ list = "" }) => (list.startsWith(PLACEMENT) ? list.slice(PLACEMENT.length) : null);

// Gives the settings of the chosen placement and variant, or of a bare query.
export function ownRules(fields, placements) {
  const name = placementName(fields);
  if (name === null) return { query: Object.hasOwn(QUERIES, fields.list) ? fields.list : "recommend" };
  const placement = placements[name] ?? {};
  return without({ query: "recommend", ...placement, ...placement.variants?.[fields.variant] }, NOT_RULES);
}

// Gives those settings with the form's changes.
export function rulesOf(fields, placements) {
  const rules = ownRules(fields, placements);
  if (fields.where?.trim()) rules.where = fields.where;
  else if (fields.where !== undefined) delete rules.where;
  if (fields.boost?.trim()) rules.boost = { ...rules.boost, [fields.boost]: Number(fields.factor || 2) };
  if (fields.max_per) rules.max_per = { ...rules.max_per, [fields.max_per]: Number(fields.most || 2) };
  return rules;
}

export function parameterNames({ where = "", boost = {}, promote = {} }) {
  const unquoted = [where, ...Object.keys(boost), ...Object.keys(promote)].map((text) => text.replace(/'[^']*'/g, ""));
  return [...new Set(unquoted.join(" ").match(/(?<=\$)\w+/g))];
}

// An unchanged placement is asked as a site would ask it. A changed one is asked as a query with the same rules.
export function requestOf(fields, placements) {
  const rules = rulesOf(fields, placements), name = placementName(fields), needed = QUERIES[rules.query]?.[1];
  const given = parameterNames(rules).map((each) => [each, fields[PARAMETER + each]]).filter(([, value]) => value);
  const unchanged = name !== null && JSON.stringify(rules) === JSON.stringify(ownRules(fields, placements));
  const params = { ...(!unchanged && rules.params), ...Object.fromEntries(given) };
  const body = {
    ...(fields.user && { user: fields.user }),
    ...(fields.item && needed === "item" && { item: fields.item }),
    ...(fields.item && needed === "cart" && { cart: [fields.item] }),
    ...(unchanged ? fields.variant && { variant: fields.variant } : without(rules, ["query"])),
    ...(Object.keys(params).length && { params }),
  };
  const path = unchanged ? `v1/placements/${encodeURIComponent(name)}` : `v1/${rules.query.replace("_", "-")}`;
  return { path, body, rules, missing: needed && !(needed in body) ? needed.replace("cart", "item") : null };
}

// JSON's texts, numbers and booleans are TOML's too.
function toml(value) {
  if (Array.isArray(value)) return `[${value.map(toml).join(", ")}]`;
  if (typeof value !== "object") return JSON.stringify(value);
  return `{ ${Object.entries(value).map(([key, each]) => `${toml(key)} = ${toml(each)}`).join(", ")} }`;
}

// It keeps the table's keys that split the users, since without them an experiment would start again.
export function asSettings(fields, rules, placements) {
  const name = placementName(fields), variant = placements[name]?.variants?.[fields.variant];
  const table = `placements.${name ?? "new"}${variant ? `.variants.${fields.variant}` : ""}`;
  const split = Object.entries(variant ?? placements[name] ?? {}).filter(([key, value]) => SPLIT_KEYS.includes(key) && value !== false);
  const entries = variant?.holdout ? split : [...split, ...Object.entries(rules)];
  return [`[${table}]`, ...entries.map(([key, value]) => `${key} = ${toml(value)}`)].join("\n");
}

export function asCurl({ path, body }) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  return `curl -H "Authorization: Bearer $TOKEN" ${quoted(urlOf(path).href)} -d ${quoted(JSON.stringify(body))}`;
}
