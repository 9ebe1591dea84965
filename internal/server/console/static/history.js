/** @import {Difference, Overview, Revision} from "./types.js" */
/** @import {Review} from "./review.js" */
import { get } from "./api.js";
import { describeDifferences } from "./differences.js";
import { button, clipped, el, fill, part, toast } from "./dom.js";
import { counted, dateAndTime, messageOf } from "./format.js";
import { explain } from "./review.js";

/** The revisions that are kept, each with its diff and a way back to it. */
export class HistoryView {
  #review;
  #namespace = "";
  #current = -1;

  /** @param {Review} review */
  constructor(review) {
    this.#review = review;
  }

  /** @param {Overview} overview */
  async show({ namespace, revision }) {
    if (namespace === this.#namespace && Number(revision) === this.#current) return;
    /** @type {{revisions: Revision[]}} */
    const { revisions } = await get("v1/history", { namespace });
    this.#namespace = namespace;
    this.#current = revisions[0]?.revision ?? 0;
    const entries = revisions.map((entry) => this.#entry(entry));
    part("revisions").replaceChildren(...(entries.length > 0 ? entries : [el("p", "empty", "No revisions yet. Each change of the rules makes one.")]));
  }

  /** @param {Revision} entry */
  #entry({ revision, time, author, reason, action, rule_count }) {
    const differences = el("div", "differences", el("p", "muted", "Loading…"));
    const facts = [reason && action, author && `by ${author}`, dateAndTime(time), counted(rule_count, "rule")];
    const details = el("details", "",
      el("summary", "", el("b", "", String(revision)), el("span", "", clipped(reason || action), clipped(facts.filter(Boolean).join(" · "), "muted"))),
      differences);
    details.addEventListener("toggle", () => details.open && void this.#showDifferences(revision, differences));
    return el("div", "revision", details,
      revision === this.#current ? el("span", "tag good", "current") : button("", `Roll back to ${revision}`, () => void this.#rollBack(revision)));
  }

  /**
   * @param {number} revision
   * @param {HTMLElement} place
   */
  async #showDifferences(revision, place) {
    try {
      /** @type {{differences: Difference[]}} */
      const { differences } = await get("v1/diff", { namespace: this.#namespace, to: revision });
      fill(place, ...describeDifferences(differences));
    } catch (error) {
      fill(place, el("p", "error", messageOf(error)));
    }
  }

  /** @param {number} revision */
  async #rollBack(revision) {
    const change = { method: "POST", path: "v1/rollback", namespace: this.#namespace, base: this.#current, query: { revision } };
    await this.#review.open(`Roll back to revision ${revision}`, change).catch((error) => toast(explain(error)));
  }
}
