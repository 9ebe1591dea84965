/** @import {Change} from "./types.js" */
import { ApiError, send } from "./api.js";
import { describeDifferences } from "./differences.js";
import { el, fill, find, part, toast } from "./dom.js";
import { messageOf } from "./format.js";

const authorKey = "sluice.author";

/** @param {unknown} error */
export function explain(error) {
  if (error instanceof ApiError && error.status === 409) {
    return `Someone else changed the rules first, so this change was not made. Look at their change, then try again. (${error.message})`;
  }
  return messageOf(error);
}

/** The dialog that every change passes through: its diff, then Apply. */
export class Review {
  #dialog = find("review", HTMLDialogElement);
  #reason = find("review-reason", HTMLInputElement);
  #author = find("review-author", HTMLInputElement);
  #revert = find("review-revert", HTMLSelectElement);
  #apply = find("review-apply", HTMLButtonElement);
  #onApplied;
  /** @type {Change | undefined} */
  #change;
  /** Without a leader the node would wait for one, and the user with it. */
  hasLeader = true;

  /** @param {() => void} onApplied */
  constructor(onApplied) {
    this.#onApplied = onApplied;
    part("review-cancel").addEventListener("click", () => this.#apply.disabled || this.#dialog.close());
    this.#dialog.addEventListener("cancel", (event) => this.#apply.disabled && event.preventDefault());
    // The Enter that opened the dialog may still be held down, and must not apply a change unseen.
    this.#dialog.addEventListener("keydown", (event) => event.key === "Enter" && event.repeat && event.preventDefault());
    part("review-form").addEventListener("submit", (event) => {
      event.preventDefault();
      if (this.#change) void this.#submit(this.#change);
    });
  }

  /**
   * Throws if the node refuses a dry run of the change.
   * @param {string} title
   * @param {Change} change
   * @returns {Promise<boolean>} Whether the rules are now as the change asks.
   */
  async open(title, change) {
    if (!this.hasLeader) throw new Error("Rules cannot be changed while there is no leader.");
    const preview = await send(change, { dry_run: true });
    if (this.#dialog.open) return false;
    if (preview.unchanged) {
      toast("The rules are already so.");
      return true;
    }
    this.#change = change;
    fill(part("review-title"), title);
    fill(part("review-diff"),
      preview.revert_cancelled && el("p", "bad", "This cancels the pending revert."),
      ...describeDifferences(preview.differences));
    fill(part("review-error"));
    this.#reason.value = this.#revert.value = this.#dialog.returnValue = "";
    this.#author.value = localStorage.getItem(authorKey) ?? "";
    this.#dialog.showModal();
    await new Promise((closed) => this.#dialog.addEventListener("close", closed, { once: true }));
    return this.#dialog.returnValue === "applied";
  }

  /** @param {Change} change */
  async #submit(change) {
    this.#apply.disabled = true;
    localStorage.setItem(authorKey, this.#author.value);
    try {
      const { revision, lagging } = await send(change, { reason: this.#reason.value, author: this.#author.value, revert_after: this.#revert.value });
      const more = lagging.length > 5 ? ` and ${lagging.length - 5} more` : "";
      toast(lagging.length === 0
        ? `Revision ${revision} is applied, and every connected client has it.`
        : `Revision ${revision} is applied, but has not reached ${lagging.slice(0, 5).join(", ")}${more}.`);
      this.#dialog.close("applied");
      this.#onApplied();
    } catch (error) {
      fill(part("review-error"), explain(error));
    } finally {
      this.#apply.disabled = false;
    }
  }
}
