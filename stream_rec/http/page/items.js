// One item in a list: its picture, its title as a link to items like it, and some lines below.

import { linkTo } from "./address.js";
import { html } from "./dom.js";

const PICTURE_NAME = /image|picture|photo|thumbnail|img/i;
const FACTS = 4, LONGEST_FACT = 40;

// Set from the status. The browser enforces the same list; asking here only spares broken pictures.
export const pictures = { origins: [] };

function isAllowed(address) {
  if (typeof address !== "string" || !URL.canParse(address)) return false;
  const { origin } = new URL(address);
  return pictures.origins.some((allowed) => {
    const [scheme, domain] = allowed.toLowerCase().split("*");
    return domain ? origin.startsWith(scheme) && origin.endsWith(domain) : origin === new URL(allowed).origin;
  });
}

function picture(attributes) {
  const address = Object.entries(attributes).flatMap(([name, value]) => (PICTURE_NAME.test(name) ? value : [])).find(isAllowed);
  return address && html("img", { src: address, alt: "", loading: "lazy" });
}

// Gives a few short attributes, first those that `mentioned` names.
export function facts(attributes, mentioned) {
  const known = Object.entries(attributes).filter(([name, value]) => value !== null && !PICTURE_NAME.test(name));
  known.sort(([one], [other]) => mentioned.includes(other) - mentioned.includes(one));
  const texts = known.map(([name, value]) => `${name} ${[value].flat().join(", ")}`);
  return texts.filter((text) => text.length <= LONGEST_FACT).slice(0, FACTS).join(" · ");
}

export function itemRow({ item, title, attributes }, lines, before, after) {
  const link = html("a", { href: linkTo({ list: "similar", item, variant: undefined }), title: `Items like ${item}` }, title || item);
  return html("li", {}, before, picture(attributes ?? {}), html("div", {}, link, ...lines), after);
}
