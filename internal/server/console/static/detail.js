/** @import {Detail} from "./types.js" */
import { ApiError, get } from "./api.js";
import { Chart } from "./chart.js";
import { clipped, el, fill, part } from "./dom.js";
import { amount, percent } from "./format.js";

const shownClients = 6;

/** The panel that shows the selected rule. */
export class DetailPanel {
  #chart = new Chart(part("chart"));
  /** @type {"minute" | "history" | undefined} */
  #chosenSpan;
  /** @type {Detail | undefined} */
  #detail;

  constructor() {
    for (const span of /** @type {const} */ (["minute", "history"])) {
      part(`span-${span}`).addEventListener("click", () => {
        this.#chosenSpan = span;
        this.#draw();
      });
    }
  }

  /**
   * @param {string} namespace
   * @param {string} rule
   * @returns {Promise<boolean>} Whether there is such a rule.
   */
  async show(namespace, rule) {
    try {
      this.#detail = rule ? await get("v1/fleet/rule", { namespace, rule }) : undefined;
    } catch (error) {
      if (!(error instanceof ApiError && error.status === 404)) throw error;
      this.#detail = undefined;
    }
    this.#draw();
    return this.#detail !== undefined;
  }

  #draw() {
    part("detail").hidden = !this.#detail;
    if (!this.#detail) return;
    const { rule, clients } = this.#detail;
    fill(part("detail-name"), rule.name);
    // A new leader's few points would be lost in a chart of ten minutes.
    const span = this.#chosenSpan ?? (this.#detail.history.admitted.length < 24 ? "minute" : "history");
    part("span-minute").ariaPressed = String(span === "minute");
    part("span-history").ariaPressed = String(span === "history");
    this.#chart.show(this.#detail[span], span === "minute" ? 60 : 120);

    const busiest = rule.top_keys[0]?.offered || 1;
    fill(part("detail-body"),
      this.#detail.minute.admitted.length > 0 && el("dl", "facts",
        fact("Queued", `${amount(rule.rates.queued)}/s`),
        fact("Shadow-refused", `${amount(rule.rates.shadow_refused)}/s`),
        fact("In fallback", `${amount(rule.rates.fallback)}/s`),
        fact("Response time", rule.rates.response_ms > 0 ? `${amount(rule.rates.response_ms)} ms` : "–")),
      rule.top_keys.length > 0 && el("div", "ranking",
        el("h3", "", `Top keys by ${rule.per.join(", ")}`),
        ...rule.top_keys.flatMap(({ key, offered, refused }) => [
          clipped(key, "mono"),
          meter((offered - refused) / busiest, refused / busiest),
          el("span", "number", `${amount(offered)}/s`, refused > 0 && el("span", "bad", ` · ${amount(refused)} refused`)),
        ])),
      clients.length > 0 && el("div", "ranking",
        el("h3", "", clients.length > shownClients ? `Largest of ${clients.length} shares in an outage` : "Shares in an outage"),
        ...clients.slice(0, shownClients).flatMap((client) => [
          clipped(client.name || client.id), meter(client.share, 0), el("span", "number", percent(client.share)),
        ])));
  }
}

/**
 * @param {string} name
 * @param {string} value
 */
function fact(name, value) {
  return el("div", "", el("dt", "", name), el("dd", "", value));
}

/**
 * @param {number} admitted From 0 to 1.
 * @param {number} refused From 0 to 1.
 */
function meter(admitted, refused) {
  return el("span", "meter", ...Object.entries({ admitted, refused }).map(([className, share]) => {
    const bar = el("i", className);
    bar.style.width = `${(100 * Math.max(share, 0)).toFixed(1)}%`;
    return bar;
  }));
}
