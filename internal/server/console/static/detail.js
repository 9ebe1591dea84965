/** @import {Definition, Detail, Rates, Scene} from "./types.js" */
/** @import {Review} from "./review.js" */
import { amend } from "./address.js";
import { ApiError, get } from "./api.js";
import { deleteRule, switchRule } from "./changes.js";
import { Chart } from "./chart.js";
import { describeFields } from "./definitions.js";
import { button, el, fill, link, part } from "./dom.js";
import { amount } from "./format.js";
import { rankKeys, rankShares } from "./ranking.js";

/** The panel that shows the selected rule. */
export class DetailPanel {
  #panel = part("detail");
  #chart = new Chart(part("chart"));
  #review;
  #revealed = "";

  /** @param {Review} review */
  constructor(review) {
    this.#review = review;
    for (const span of ["minute", "history"]) part(`span-${span}`).addEventListener("click", () => amend({ span }));
    part("detail-close").addEventListener("click", () => amend({ rule: "" }));
  }

  /**
   * @param {Scene} scene
   * @param {string} name
   * @param {Definition | undefined} definition
   */
  async show(scene, name, definition) {
    const detail = name ? await load(scene.here.name, name) : undefined;
    const chosen = scene.address.rule;
    this.#panel.hidden = !name;
    this.#panel.classList.toggle("chosen", chosen !== "");
    fill(part("detail-name"), name);
    part("detail-gone").hidden = !!detail;
    part("detail-found").hidden = !detail;
    fill(part("detail-switch"), !!detail && this.#switch(name, !detail.rule.disabled, scene.mayChange));
    if (detail) this.#draw(detail, definition ?? {}, scene);
    // On a narrow screen the panel is above the list, which the user may have scrolled.
    const above = getComputedStyle(this.#panel).position === "static";
    if (above && chosen && chosen !== this.#revealed && !part("rules").matches(":has(:focus-visible)")) this.#panel.scrollIntoView();
    this.#revealed = chosen;
  }

  /**
   * @param {string} name
   * @param {boolean} on
   * @param {boolean} mayChange
   */
  #switch(name, on, mayChange) {
    const node = button("switch", "", () => this.#review.offer(switchRule(name, !on)), `Enforce ${name}`);
    return Object.assign(node, { role: "switch", ariaChecked: String(on), disabled: !mayChange });
  }

  /**
   * @param {Detail} detail
   * @param {Definition} definition
   * @param {Scene} scene
   */
  #draw({ rule, clients, minute, history }, definition, { address: { span: chosenSpan }, overview }) {
    // A new leader's few points would be lost in a chart of ten minutes.
    const short = chosenSpan ? chosenSpan === "minute" : history.admitted.length < 24;
    part("span-minute").ariaPressed = String(short);
    part("span-history").ariaPressed = String(!short);
    this.#chart.show(short ? minute : history, short ? 60 : 120);
    fill(part("detail-description"), definition.description ?? "");
    fill(part("detail-body"),
      minute.admitted.length > 0 && facts(rule.rates),
      rankKeys("top-refused", rule.shadow ? "Keys that it would refuse most" : "Most refused keys", rule.top_refused, rule),
      rankKeys("top-offered", "Busiest keys", rule.top_keys, rule),
      describeFields(definition),
      rankShares(clients));
    const keys = overview.leader ? `Keys (${amount(Number(rule.keys))})` : "Keys"; // only a leader counts them
    fill(part("detail-actions"),
      rule.scope !== "local" && link("button", rule.per.length > 0 ? keys : "Use", { view: "keys", under: rule.name, key: "" }),
      button("admin delete", "Delete", () => this.#review.offer(deleteRule(rule.name)), `Delete ${rule.name}`));
  }
}

/**
 * @param {string} namespace
 * @param {string} rule
 * @returns {Promise<Detail | undefined>}
 */
async function load(namespace, rule) {
  try {
    return await get("v1/fleet/rule", { namespace, rule });
  } catch (error) {
    if (error instanceof ApiError && error.status === 404) return undefined;
    throw error;
  }
}

/** @param {Rates} rates */
function facts({ queued, shadow_refused, fallback, response_ms }) {
  return el("dl", "facts", ...Object.entries({
    "Queued": `${amount(queued)}/s`,
    "Shadow-refused": `${amount(shadow_refused)}/s`,
    "In fallback": `${amount(fallback)}/s`,
    "Response time": response_ms > 0 ? `${amount(response_ms)} ms` : "–",
  }).map(([name, value]) => el("div", "", el("dt", "", name), el("dd", "", value))));
}
