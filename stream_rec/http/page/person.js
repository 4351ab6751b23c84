// A user's recent events, and example users. Both need the token for personal data, which is kept only in memory.

import { go } from "./address.js";
import { latestOnly } from "./api.js";
import { button, dateTime, html, select } from "./dom.js";
import { itemRow } from "./items.js";

const EVENTS = 20;
const VERBS = {
  view: "Viewed", cart: "Put in the cart", cart_removal: "Taken out of the cart", purchase: "Bought", dislike: "Disliked", return: "Returned",
};

const askUser = latestOnly(), askExamples = latestOnly(), unlock = select("#unlock");
let token = "", shownUser = "";

function eventRow(event) {
  const what = event.types.map((type) => VERBS[type] ?? type).join(", ");
  const text = [what, event.count > 1 && `${event.count} events`, event.time && dateTime(event.time)].filter(Boolean).join(" · ");
  return itemRow(event, [html("small", {}, text)]);
}

function show(summary, events = []) {
  select("#person-summary").textContent = summary;
  select("#events").replaceChildren(...events.map(eventRow));
}

function refused(error) {
  if (error.status === 403) [token, unlock.hidden] = ["", false];
  show(error.message);
}

export async function showPerson(user = "") {
  const same = user === shownUser;
  shownUser = user;
  askUser();
  if (!token) return show("A person's events, and example users, need the token for personal data (http.personal_token).");
  if (!user) return show("Pick a user to see their events beside their list.");
  if (!same) show("Asking…");
  try {
    const { known, forgotten, items } = await askUser("v1/user", { user }, token);
    const summary = known ? `${items.length} items, the latest first.` : forgotten ? "This user has been erased." : "Nothing is held on this user.";
    show(summary, items.slice(-EVENTS).reverse());
  } catch (error) {
    refused(error);
  }
}

unlock.addEventListener("submit", async (event) => {
  event.preventDefault();
  const offered = unlock.token.value.trim();
  unlock.reset();
  try {
    const { users } = await askExamples("v1/users", {}, offered);
    [token, unlock.hidden] = [offered, true];
    select("#examples").replaceChildren(html("small", {}, "For example"), ...users.map((user) => button(user, () => go({ user }))));
    showPerson(shownUser);
  } catch (error) {
    refused(error);
  }
});
