// A small line plot in SVG, since the page may load nothing from outside.

const WIDTH = 440, HEIGHT = 112, LEFT = 38, TOP = 8, BOTTOM = 16;
const SHORTEST_SPAN_SECONDS = 30;

// Children that are strings become text nodes, so nothing is ever parsed as HTML.
function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);

const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function roundedUp(value) {
  if (!(value > 0)) return 1;
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 3, 4, 6, 8, 10].find((step) => step * power >= value);
}

// `series` maps a name to a value for each of `times`; null leaves a gap. `endLabel` is for times that end before now.
export function plot(title, format, times, series, endLabel) {
  const end = times.at(-1);
  const span = Math.max(end - times[0], SHORTEST_SPAN_SECONDS);
  const top = roundedUp(Math.max(...Object.values(series).flat()));
  const x = (time) => WIDTH - ((WIDTH - LEFT) * (end - time)) / span;
  const y = (value) => HEIGHT - BOTTOM - ((HEIGHT - BOTTOM - TOP) * value) / top;

  const grid = [0, top / 2, top].flatMap((value) => [
    svg("line", { x1: LEFT, x2: WIDTH, y1: y(value), y2: y(value) }),
    svg("text", { x: LEFT - 5, y: y(value) + 3, "text-anchor": "end" }, format(value)),
  ]);
  const length = span < 120 ? `${Math.round(span)} s` : `${Math.round(span / 60)} min`;
  grid.push(
    svg("text", { x: LEFT, y: HEIGHT - 2 }, `${length} ${endLabel ? "earlier" : "ago"}`),
    svg("text", { x: WIDTH, y: HEIGHT - 2, "text-anchor": "end" }, endLabel ?? "now"),
  );

  const lines = [], legend = [];
  Object.entries(series).forEach(([name, values], number) => {
    const style = { class: `series-${number}` };
    const steps = values.map((value, at) =>
      value === null ? "" : `${(values[at - 1] ?? null) === null ? "M" : "L"}${x(times[at])},${y(value)}`);
    lines.unshift(svg("path", { ...style, d: steps.join("") }));
    legend.push(html("span", style, `${name} ${values.at(-1) === null ? "–" : format(values.at(-1))}`));
  });
  return html(
    "figure", {},
    html("figcaption", {}, html("b", {}, title), ...legend),
    svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": title }, ...grid, ...lines),
  );
}
