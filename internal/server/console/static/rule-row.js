/** @import {Definition, Rule, Scene, Seen} from "./types.js" */
/** @import {Review} from "./review.js" */
import { ApiError } from "./api.js";
import { setLimit, switchRule } from "./changes.js";
import { sparkline } from "./chart.js";
import { traits } from "./definitions.js";
import { button, el, fill } from "./dom.js";
import { amount, messageOf } from "./format.js";

/**
 * @param {Rule} rule
 * @param {Definition} definition
 */
function about(rule, definition) {
  return [
    rule.shadow && "shadow",
    rule.idle && "idle",
    rule.pattern ? `pattern ${rule.pattern}` : rule.name !== rule.resource && !rule.name.startsWith(`${rule.resource}:`) && rule.resource,
    rule.per.length > 0 && `per ${rule.per.join(", ")}`,
    ...traits(definition),
    rule.mode === "default" ? "default mode" : rule.mode,
    rule.scope === "local" && "local",
    rule.per_node && "per node",
  ].filter(Boolean).join(" · ");
}

/** One rule's row, which lives across refreshes so that an edit in it does. */
export class RuleRow {
  #review;
  #rule;
  /**
   * The revision on screen when the edit of the limit began.
   * @type {Seen | undefined}
   */
  #seen;
  #reviewing = false;

  #name = el("button", "link name");
  #about = el("span", "about");
  #error = el("p", "error");
  #limit = button("limit mono clip", "", () => this.#edit());
  #input = el("input", "mono");
  #trend = el("td", "trend");
  #offered = el("td", "number offered");
  #admitted = el("td", "number passed");
  #refused = el("td", "number refusals");
  #switch = button("switch", "", () => this.#review.offer(switchRule(this.#rule.name, this.#rule.disabled)));
  node = el("tr", "",
    el("td", "", this.#name, this.#about, this.#error), el("td", "", this.#limit, this.#input),
    this.#trend, this.#offered, this.#admitted, this.#refused, el("td", "", this.#switch));

  /**
   * @param {Rule} rule
   * @param {Review} review
   */
  constructor(rule, review) {
    this.#rule = rule;
    this.#review = review;
    this.node.dataset["rule"] = this.#name.textContent = rule.name;
    this.#error.role = "alert";
    this.#switch.role = "switch";
    this.#switch.ariaLabel = `Enforce ${rule.name}`;
    this.#input.ariaLabel = `Limit of ${rule.name}`;
    this.#input.title = "Enter to review, Escape to cancel";
    this.#input.hidden = true;
    this.#input.addEventListener("blur", () => this.#reviewing || !document.hasFocus() || this.#endEdit());
    this.#input.addEventListener("keydown", (event) => {
      if (event.key === "Escape") this.#endEdit().focus();
      if (event.key !== "Enter") return;
      event.preventDefault(); // or the rest of this key press could reach the review, and apply it
      if (!this.#reviewing) void this.#submit();
    });
  }

  get editing() {
    return !this.#input.hidden;
  }

  /**
   * @param {Rule} rule
   * @param {Definition} definition
   * @param {Scene} scene
   */
  update(rule, definition, { overview, mayChange }) {
    this.#rule = rule;
    /** @param {number} rate */
    const figure = (rate) => (overview.leader ? amount(rate) : "–");
    this.node.classList.toggle("off", rule.disabled);
    fill(this.#about, about(rule, definition));
    this.#name.title = definition.description ?? "";
    this.#limit.disabled = this.#switch.disabled = !mayChange;
    fill(this.#limit, rule.limit);
    this.#limit.title = this.#limit.ariaLabel = `Change the limit of ${rule.name}, now ${rule.limit}`;
    fill(this.#trend, rule.trend ? sparkline(rule.trend) : "");
    fill(this.#offered, figure(rule.rates.offered));
    fill(this.#admitted, figure(rule.rates.admitted));
    fill(this.#refused, rule.shadow
      ? el("span", "muted", `(${figure(rule.rates.shadow_refused)})`)
      : el("span", rule.rates.refused > 0 ? "bad" : "muted", figure(rule.rates.refused)));
    this.#refused.title = rule.shadow ? "What this shadow rule would have refused" : "";
    this.#switch.ariaChecked = String(!rule.disabled);
  }

  #edit() {
    this.#seen = this.#review.scene?.here;
    this.#input.value = this.#rule.limit;
    this.#input.hidden = false;
    this.#limit.hidden = true;
    this.#input.focus();
    this.#input.select();
  }

  #endEdit() {
    this.#limit.hidden = false;
    this.#input.hidden = true;
    this.#input.ariaInvalid = null;
    fill(this.#error);
    return this.#limit;
  }

  async #submit() {
    this.#reviewing = true;
    try {
      await this.#review.open(setLimit(this.#rule.name, this.#input.value.trim()), { seen: this.#seen });
      this.#endEdit().focus();
    } catch (error) {
      this.#input.ariaInvalid = "true";
      fill(this.#error, error instanceof ApiError ? error.inWords : messageOf(error));
    } finally {
      this.#reviewing = false;
    }
  }
}
