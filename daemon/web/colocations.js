// The view of co-locations: a map of the instances that take part in the picked one, or else the first.

import { RANK, barColumn, numberColumn } from "./columns.js";
import { el, refill } from "./dom.js";
import { PaintedMap } from "./map.js";
import { amount, count, percent } from "./text.js";
import { colour, series } from "./theme.js";

const chip = (name, number) => el("bdi.chip", { style: { "--dot": `var(--${series(number)})` } }, name);

export class ColocationsView {
  #mapElement = el("div.panel.map", { role: "application", "aria-label": "Map of the pattern's instances" });
  #first = null;
  #wanted = null;
  #layers = [];
  #map = null;

  constructor(host) {
    this.host = host;
    this.stage = el("div.stage", {}, this.#mapElement);
  }

  identity(pattern) {
    return pattern.features;
  }

  columns({ patterns }) {
    const features = (pattern) => el("div.chips", {}, pattern.features.map((name) => el("bdi.chip", {}, name)));
    return [
      RANK,
      { name: "Found together", cell: features, value: (pattern) => pattern.features.join(" ") },
      barColumn("Prevalence", patterns, (pattern) => pattern.prevalence, percent),
      ...(patterns[0]?.p_value == null ? [] : [
        numberColumn("By chance", (pattern) => pattern.expected, percent),
        numberColumn("p", (pattern) => pattern.p_value, amount),
      ]),
    ];
  }

  show({ patterns }) {
    this.#first = patterns[0];
  }

  async pick(picked, { reveal, listed }) {
    if (picked && !listed) return;
    const pattern = picked ?? this.#first;
    const wanted = JSON.stringify(pattern ?? null);
    if (wanted === this.#wanted) return;
    this.#wanted = wanted;
    const found = pattern && (await this.host.instances(pattern));
    if (wanted !== this.#wanted) return;
    if (!found) this.#wanted = null; // so that the next answer tries again
    this.#layers = found?.points ?? [];
    if (found) this.#map ??= new PaintedMap(this.#mapElement, found.geographic && this.host.tiles, (pen) => this.#paint(pen));
    if (!this.#map) return;
    refill(this.#map.legend, pattern && this.#legend(pattern, found));
    this.#map.cover(this.#layers.flat(), reveal && Boolean(picked));
  }

  close() {
    this.#wanted = null;
    this.#map?.close();
  }

  #legend({ features, participating, ratios }, found) {
    const line = (name, at) =>
      el("div.feature", {}, chip(name, at), `${count(participating[at])}, or ${percent(ratios[at])} of all`);
    const remark = found ? found.every > 1 && `One position in ${found.every} is drawn.` : "There is no map of this one.";
    return [el("b", {}, "Instances that take part"), features.map(line), remark && el("small", {}, remark)];
  }

  /** The features take turns, so that none hides the others, and each leans to its own side of a shared spot. */
  #paint(pen) {
    const layers = this.#layers.map((positions, at) => ({ positions, ink: colour(series(at)) }));
    const total = this.#layers.flat().length;
    const radius = Math.max(1.6, Math.min(5, 110 / Math.sqrt(total)));
    const longest = Math.max(0, ...layers.map(({ positions }) => positions.length));
    pen.globalAlpha = 0.85;
    for (let turn = 0; turn < longest; turn++) {
      layers.forEach(({ positions, ink }, number) => {
        const at = Math.floor((turn * positions.length) / longest);
        if (turn && at === Math.floor(((turn - 1) * positions.length) / longest)) return;
        const { x, y } = this.#map.pixel(positions[at]);
        const side = (2 * Math.PI * number) / layers.length;
        pen.beginPath();
        pen.arc(x + 0.6 * radius * Math.cos(side), y + 0.6 * radius * Math.sin(side), radius, 0, 2 * Math.PI);
        pen.fillStyle = ink;
        pen.fill();
      });
    }
  }
}
