// The view and the query live after the # of the address, which links, reload and Back keep, and no server logs.

export const current = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

// A change to undefined drops that field.
export const linkTo = (changes) =>
  `#${new URLSearchParams(Object.entries({ ...current(), ...changes }).filter(([, value]) => value !== undefined))}`;

export function go(changes) {
  location.hash = linkTo(changes);
}
