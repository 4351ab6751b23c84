// Shows the view that the address names, and keeps it fresh.

import { current, linkTo } from "./address.js";
import { select } from "./dom.js";
import { refreshHealth } from "./health.js";
import { pictures } from "./items.js";
import { noteNoContact, refreshLists } from "./lists.js";
import { refreshReport } from "./report.js";

const REFRESH_MS = 2000;
const VIEWS = { lists: refreshLists, experiments: refreshReport, health: () => {} };

const view = () => (Object.hasOwn(VIEWS, current().view) ? current().view : "lists");

function showView() {
  for (const link of document.querySelectorAll("nav a")) {
    const name = link.dataset.view;
    link.href = linkTo({ view: name });
    link.ariaCurrent = name === view() ? "page" : null;
    select(`#${name}`).hidden = name !== view();
  }
  VIEWS[view()]();
}

let hadContact = null;

async function watch() {
  const status = await refreshHealth();
  if (status) pictures.origins = status.image_origins;
  else noteNoContact();
  if (hadContact === null || (status && !hadContact) || view() === "experiments") showView();
  hadContact = Boolean(status);
  setTimeout(watch, REFRESH_MS);
}

addEventListener("hashchange", showView);
watch();
