// Asks the server. Every failure becomes an error whose message is fit to show.

const TIMEOUT_MS = 10000;

// Relative, to work behind a proxy's prefix; without any password in the address, which fetch refuses.
export const urlOf = (path) => new URL(path, location.origin + location.pathname);

// With a `body`, it is a POST. The header keeps a trial out of the lists that count as served.
export async function ask(path, body, token) {
  if (token && !/^[ -~]+$/.test(token)) throw Object.assign(new Error("A token has only ASCII characters."), { status: 403 });
  const headers = { "X-Stream-Rec-Trial": "1", ...(token && { Authorization: `Bearer ${token}` }) };
  const request = { headers, signal: AbortSignal.timeout(TIMEOUT_MS), ...(body && { method: "POST", body: JSON.stringify(body) }) };
  const response = await fetch(urlOf(path), request).catch(() => null);
  if (!response) throw new Error("stream-rec does not answer. It may have stopped, or the network may be down.");
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  const message = answer?.error ?? `stream-rec does not answer: something in between replied with status ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status, parameter: answer?.parameter, position: answer?.position });
}

// Gives a function that asks like `ask`, and never returns once it has been called again: a late answer is stale.
export function latestOnly() {
  let latest = 0;
  return (...request) => {
    const own = ++latest;
    return new Promise((resolve, reject) => {
      if (request.length) ask(...request).then((answer) => own === latest && resolve(answer), (error) => own === latest && reject(error));
    });
  };
}
