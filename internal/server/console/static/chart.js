/** @import {Series} from "./types.js" */
import { el, fill, svg } from "./dom.js";
import { amount, clock, rate } from "./format.js";

const height = 210;
const margin = { top: 10, right: 2, bottom: 22, left: 46 };

/** @typedef {(value: number) => number} Scale */

/**
 * Refused is stacked on admitted, so that the outline is what was offered.
 * @param {Series} series
 * @param {Scale} x
 * @param {Scale} y
 */
function stack({ admitted, refused }, x, y) {
  if (admitted.length === 0) return [];
  /** @param {number[]} values */
  const points = (values) => values.map((value, i) => `${x(i).toFixed(1)},${y(value).toFixed(1)}`);
  const floor = points(admitted.map(() => 0));
  const lower = points(admitted);
  const upper = points(admitted.map((value, i) => value + (refused[i] ?? 0)));
  /** @param {number} i */
  const refusing = (i) => (refused[i] ?? 0) > 0 || (refused[i - 1] ?? 0) > 0;
  return [
    svg("polygon", { class: "area refused", points: [...upper, ...lower.toReversed()].join(" ") }),
    svg("polygon", { class: "area admitted", points: [...lower, ...floor.toReversed()].join(" ") }),
    svg("path", { class: "line refused", d: upper.map((point, i) => (i > 0 && refusing(i) ? "L" : "M") + point).join("") }),
    svg("polyline", { class: "line admitted", points: lower.join(" ") }),
  ];
}

/** @param {Series} series */
function peak({ admitted, refused, limit_rate }) {
  return Math.max(1, ...limit_rate, ...admitted.map((value, i) => value + (refused[i] ?? 0)));
}

/**
 * The smallest round number that is at least value.
 * @param {number} value
 */
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * ([1, 1.5, 2, 2.5, 3, 4, 5, 6, 8].find((factor) => factor * unit >= value) ?? 10);
}

/** @param {Series} series A minute in steps of one second. */
export function sparkline(series) {
  const top = peak(series);
  const missing = 60 - series.admitted.length;
  return svg("svg", { class: "spark", viewBox: "0 0 96 28", "aria-hidden": "true" },
    ...stack(series, (i) => ((i + missing) * 96) / 59, (value) => 27 - (25 * value) / top));
}

/** A rule's traffic against its limit. Pointing at it reads off the values. */
export class Chart {
  #root;
  /** @type {{series: Series, steps: number} | undefined} */
  #data;
  /** @type {number | undefined} */
  #pointer;

  /** @param {HTMLElement} root */
  constructor(root) {
    this.#root = root;
    root.addEventListener("pointermove", (event) => this.#point(event.clientX - (root.firstElementChild ?? root).getBoundingClientRect().left));
    root.addEventListener("pointerleave", () => this.#point(undefined));
  }

  /**
   * @param {Series} series
   * @param {number} steps How many the whole width holds.
   */
  show(series, steps) {
    this.#data = { series, steps };
    this.#draw();
  }

  /** @param {number | undefined} position */
  #point(position) {
    this.#pointer = position;
    this.#draw();
  }

  #draw() {
    if (!this.#data) return;
    const { series, steps } = this.#data;
    const width = Math.max(this.#root.clientWidth - 32, 200);
    const last = series.admitted.length - 1;
    const right = width - margin.right;
    const bottom = height - margin.bottom;
    const stepWidth = (right - margin.left) / (steps - 1);
    const top = 4 * roundUp((peak(series) * 1.05) / 4);
    /** @type {Scale} */
    const x = (i) => right - (last - i) * stepWidth;
    /** @type {Scale} */
    const y = (value) => bottom - ((bottom - margin.top) * value) / top;
    /** @type {Scale} */
    const time = (i) => Number(series.end_ms) - (last - i) * series.step_ms;

    const grid = [0, 1, 2, 3, 4].map((i) => (top * i) / 4).flatMap((value) => [
      svg("line", { class: "grid", x1: margin.left, x2: right, y1: y(value), y2: y(value) }),
      svg("text", { x: margin.left - 7, y: y(value) + 4, "text-anchor": "end" }, amount(value)),
    ]);
    const times = ["start", "middle", "end"].map((anchor, n) => {
      const i = last - ((steps - 1) * (2 - n)) / 2;
      return svg("text", { x: x(i), y: height - 5, "text-anchor": anchor }, clock(time(i)));
    });
    const limit = series.limit_rate.map((value, i) => {
      if (value < 0) return "";
      return (series.limit_rate[i - 1] ?? -1) < 0 ? `M${x(i)},${y(value)}` : `H${x(i)}V${y(value)}`;
    });

    const pointed = this.#pointer === undefined ? last : last - Math.round((right - this.#pointer) / stepWidth);
    const at = Math.min(Math.max(pointed, 0), last);
    const overlay = [];
    if (last < 0) overlay.push(svg("text", { x: width / 2, y: y(top * 0.6), "text-anchor": "middle" }, "No figures yet"));
    else if (this.#pointer !== undefined) overlay.push(svg("line", { class: "cursor", x1: x(at), x2: x(at), y1: margin.top, y2: bottom }));

    fill(this.#root,
      svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "Tokens a second, admitted and refused, against the limit" },
        ...grid, ...times, ...stack(series, x, y), svg("path", { class: "line ceiling", d: limit.join("") }), ...overlay),
      el("div", "legend",
        reading("admitted", "Admitted", series.admitted[at]),
        reading("refused", "Refused", series.refused[at]),
        reading("ceiling", "Limit", series.limit_rate[at]),
        last >= 0 && this.#pointer !== undefined && el("span", "end", clock(time(at)))));
  }
}

/**
 * @param {string} className
 * @param {string} name
 * @param {number | undefined} value
 */
function reading(className, name, value) {
  return value !== undefined && value >= 0 && el("span", "", el("i", className), `${name} `, el("b", "", className === "ceiling" ? rate(value) : `${amount(value)}/s`));
}
