// What `by` adds to a row: in the list its largest values, and for the picked row all of them.

import { el } from "../widgets/dom.js";
import { amount, capital, duration, percent, spaced } from "../widgets/text.js";

const MOST_IN_A_ROW = 7;
const SHARES = new Set(["share", "prevalence", "confidence", "outcome_share"]);

const written = (name, value) => (value == null ? "–" : SHARES.has(name) ? percent(value) : amount(value));
const labelOf = (value, by) =>
  by === "hour" && /^\d\d?$/.test(value) ? `${value.padStart(2, "0")}:00` : value || "none";

export function splitLine(row, by, measure) {
  const largest = Object.entries(row.by).sort(([, a], [, b]) => b[measure] - a[measure]);
  const part = ([value, own]) =>
    el("span", {}, el("bdi", {}, labelOf(value, by)), ": ", el("b", {}, written(measure, own[measure])));
  const more = largest.length - MOST_IN_A_ROW;
  const rest = more > 0 && el("span", {}, `and ${amount(more)} more`);
  return el("div.split-line", {}, largest.slice(0, MOST_IN_A_ROW).map(part), rest);
}

export function splitTable(row, by, measure, units) {
  const parts = Object.entries(row.by);
  if (!parts.length) return el("small", {}, `No value of ${by} has enough devices to be shown.`);
  const [first, most] = [parts[0][1], Math.max(...parts.map(([, own]) => own[measure]))];
  const meter = (own) => el("span.meter", { style: { "--part": (own[measure] / most).toFixed(3) } });
  const columns = [
    [capital(measure === "support" ? units : measure), (own) => [written(measure, own[measure]), meter(own)]],
    ...[...SHARES]
      .filter((name) => name !== measure && name in first)
      .map((name) => [name === "share" ? `Of its ${units}` : capital(spaced(name)), (own) => written(name, own[name])]),
    "lift" in first && ["Lift", (own) => written("lift", own.lift)],
    "seconds" in first && ["Median", (own) => (own.seconds?.median == null ? "–" : duration(own.seconds.median))],
  ].filter(Boolean);
  const line = ([value, own]) =>
    el(
      "tr",
      {},
      el("th", { scope: "row" }, labelOf(value, by)),
      columns.map(([, cell]) => el("td", {}, cell(own))),
    );
  const headings = [by, ...columns.map(([name]) => name)];
  return el(
    "table.split",
    {},
    el(
      "thead",
      {},
      el(
        "tr",
        {},
        headings.map((name) => el("th", { scope: "col" }, name)),
      ),
    ),
    el("tbody", {}, parts.map(line)),
  );
}
