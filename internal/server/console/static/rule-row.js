/** @import {Overview, Rule} from "./types.js" */
/** @import {Review} from "./review.js" */
import { ApiError } from "./api.js";
import { sparkline } from "./chart.js";
import { button, el, fill, toast } from "./dom.js";
import { amount } from "./format.js";
import { explain } from "./review.js";

/** @param {Rule} rule */
function about(rule) {
  return [
    rule.shadow && "shadow",
    rule.pattern ? `pattern ${rule.pattern}` : rule.name !== rule.resource && !rule.name.startsWith(`${rule.resource}:`) && rule.resource,
    rule.per.length > 0 && `per ${rule.per.join(", ")}`,
    rule.mode === "default" ? "default mode" : rule.mode,
    rule.scope === "local" && "local",
    rule.per_node && "per node",
  ].filter(Boolean).join(" · ");
}

/** One rule's row, which lives across refreshes so that an edit in it does. */
export class RuleRow {
  #review;
  #rule;
  #overview;
  /** The revision on show when the edit of the limit began. */
  #base = 0;
  #reviewing = false;

  #name = el("button", "link name");
  #about = el("span", "about clip");
  #error = el("p", "error");
  #limit = button("limit mono clip", "", () => this.#edit());
  #input = el("input", "mono");
  #trend = el("td");
  #offered = el("td", "number");
  #admitted = el("td", "number");
  #refused = el("td", "number");
  #switch = button("switch", "", () => void this.#toggle());
  node = el("tr", "",
    el("td", "", this.#name, this.#about, this.#error), el("td", "", this.#limit, this.#input),
    this.#trend, this.#offered, this.#admitted, this.#refused, el("td", "", this.#switch));

  /**
   * @param {Rule} rule
   * @param {Overview} overview
   * @param {Review} review
   */
  constructor(rule, overview, review) {
    this.#rule = rule;
    this.#overview = overview;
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
   * @param {Overview} overview
   */
  update(rule, overview) {
    this.#rule = rule;
    this.#overview = overview;
    /** @param {number} rate */
    const figure = (rate) => (overview.leader ? amount(rate) : "–");
    this.node.classList.toggle("off", rule.disabled);
    this.#about.title = about(rule);
    fill(this.#about, about(rule));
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
    this.#base = Number(this.#overview.revision);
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
      await this.#patch("Change a limit", this.#base, { limit: this.#input.value.trim() });
      this.#endEdit().focus();
    } catch (error) {
      this.#input.ariaInvalid = "true";
      fill(this.#error, (error instanceof ApiError && error.problems[0]?.message) || explain(error));
      this.#base = Number(this.#overview.revision);
    } finally {
      this.#reviewing = false;
    }
  }

  async #toggle() {
    const disabled = !this.#rule.disabled;
    await this.#patch(`Switch a rule ${disabled ? "off" : "on"}`, Number(this.#overview.revision), { disabled })
      .catch((error) => toast(explain(error)));
  }

  /**
   * @param {string} title
   * @param {number} base
   * @param {{limit?: string, disabled?: boolean}} fields
   */
  #patch(title, base, fields) {
    return this.#review.open(title, {
      method: "PATCH", path: `v1/rules/${encodeURIComponent(this.#rule.name)}`,
      namespace: this.#overview.namespace, base, body: JSON.stringify(fields),
    });
  }
}
