// A small line plot in SVG, since the page may load nothing from outside.

import { html, svg } from "./dom.js";

const COLOURS = 4;

function roundedUp(value) {
  if (!(value > 0)) return 0;
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 3, 4, 6, 8, 10].find((step) => step * power >= value);
}

// Each series has a `name` and `values`, one for each of `places` (from 0 to 1); null leaves a gap. Its `band`, if any,
// has a [low, high] for each. `ends` label the x axis.
export function plot(title, format, places, series, ends) {
  const all = series.flatMap(({ values, band = [] }) => [...values, ...band.flat()]);
  const bottom = -roundedUp(-Math.min(...all)) || 0;
  const top = Math.max(roundedUp(Math.max(...all)), -bottom) || 1;
  const ticks = bottom ? [-top, 0, top] : [0, top / 2, top];
  const y = (value) => (100 * (top - value)) / (top - ticks[0]);
  const point = (at, value) => `${100 * places[at]},${y(value)}`;

  const marks = ticks.map((value) => svg("line", { x1: 0, x2: 100, y1: y(value), y2: y(value) })), legend = [];
  series.forEach(({ name, values, band = [], colour }, index) => {
    const style = { class: `series-${(colour ?? index) % COLOURS}` };
    const edge = (side) => band.flatMap((ends, at) => (ends ? [point(at, ends[side])] : []));
    const steps = values.map((value, at) =>
      value === null ? "" : `${(values[at - 1] ?? null) === null ? `M${point(at, value)}` : ""}L${point(at, value)}`);
    if (band.length) marks.push(svg("polygon", { ...style, points: [...edge(0), ...edge(1).reverse()].join(" ") }));
    marks.push(svg("path", { ...style, d: steps.join("") }));
    legend.push(html("span", style, `${name} ${values.at(-1) === null ? "–" : format(values.at(-1))}`));
  });
  const labels = (name, texts) => html("div", { class: name }, ...texts.map((text) => html("span", {}, text)));
  return html(
    "figure", {},
    html("figcaption", {}, html("b", {}, title), ...legend),
    html(
      "div", { class: "axes" },
      labels("y-axis", ticks.map((tick) => format(tick))),
      svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": title }, ...marks),
      labels("x-axis", ends),
    ),
  );
}
