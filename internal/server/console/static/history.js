/** @import {Difference, History, Revision, Scene} from "./types.js" */
/** @import {Review} from "./review.js" */
import { get } from "./api.js";
import { revert, rollBack } from "./changes.js";
import { describeDifferences } from "./differences.js";
import { button, el, fill, part } from "./dom.js";
import { counted, dateAndTime, messageOf } from "./format.js";
import { perRevision } from "./scope.js";

/** The revisions that are kept, each with its diff and the ways to undo it. */
export class HistoryView {
  #review;
  /** @type {(scene: Scene) => Promise<History>} */
  #load = perRevision((namespace) => get("v1/history", { namespace }));
  /** @type {History | undefined} */
  #shown;

  /** @param {Review} review */
  constructor(review) {
    this.#review = review;
  }

  /** @param {Scene} scene */
  async show(scene) {
    const history = await this.#load(scene);
    if (history === this.#shown) return;
    this.#shown = history;
    const entries = history.revisions.map((entry, i) => this.#entry(history.namespace, entry, i === 0));
    const none = history.stale ? "The history returns once there is a leader." : "No revisions yet. Each change of the rules makes one.";
    part("revisions").replaceChildren(...(entries.length > 0 ? entries : [el("p", "empty", none)]));
  }

  /**
   * @param {string} namespace
   * @param {Revision} entry
   * @param {boolean} isCurrent
   */
  #entry(namespace, { revision, time, author, reason, action, rule_count, revert_at }, isCurrent) {
    const differences = el("div", "differences", el("p", "muted", "Loading…"));
    const facts = [author && `by ${author}`, reason && action, dateAndTime(time), counted(rule_count, "rule")];
    const details = el("details", "",
      el("summary", "", el("b", "", String(revision)), el("span", "",
        el("span", "title", reason || action, " ",
          isCurrent && el("span", "tag good", "current"), " ",
          !!revert_at && el("span", "tag info", `timed until ${dateAndTime(revert_at)}`)),
        el("span", "muted", facts.filter(Boolean).join(" · ")))),
      differences);
    details.addEventListener("toggle", () => details.open && void showDifferences(namespace, revision, differences));
    return el("div", "revision", details, el("span", "buttons admin",
      !isCurrent && button("roll-back", `Roll back to ${revision}`, () => this.#review.offer(rollBack(revision)), "Bring back all rules as they were in this revision"),
      button("revert", "Revert", () => this.#review.offer(revert(revision)), "Undo this change alone")));
  }
}

/**
 * @param {string} namespace
 * @param {number} revision
 * @param {HTMLElement} place
 */
async function showDifferences(namespace, revision, place) {
  try {
    /** @type {{differences: Difference[]}} */
    const { differences } = await get("v1/diff", { namespace, to: revision });
    fill(place, ...describeDifferences(differences));
  } catch (error) {
    fill(place, el("p", "error", messageOf(error)));
  }
}
