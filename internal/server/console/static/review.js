/** @import {Change, Result, Scene, Seen} from "./types.js" */
/** @import {Preview} from "./preview.js" */
import { address } from "./address.js";
import { ApiError, newRequestId, send, withAdvice } from "./api.js";
import { FormDialog, Signature } from "./dialog.js";
import { fill, find, part, toast } from "./dom.js";
import { messageOf } from "./format.js";
import { preview } from "./preview.js";

const shownLagging = 5;

/**
 * @typedef {object} Proposal
 * @property {string} namespace
 * @property {Change} change
 * @property {Seen} seen The revision that the user was looking at.
 * @property {Seen} current The revision that the preview on screen was made from.
 * @property {string} id Makes Apply safe to press again after a lost answer.
 */

/** The dialog that every change of rules passes through: its diff, then Apply. */
export class Review {
  #dialog = new FormDialog("review", () => this.#submit());
  #signature = new Signature("review");
  #revert = find("review-revert", HTMLSelectElement);
  #onApplied;
  /** @type {Proposal | undefined} */
  #proposal;
  /**
   * What is on screen.
   * @type {Scene | undefined}
   */
  scene;

  /** @param {() => void} onApplied */
  constructor(onApplied) {
    this.#onApplied = onApplied;
  }

  /**
   * Opens a review, or says in a toast why there is none.
   * @param {Change} change
   */
  offer(change) {
    this.open(change).then((outcome) => outcome === "idle" && toast("The rules are already so."), (error) => toast(messageOf(error)));
  }

  /**
   * Reviews a change of the namespace in the address. Throws if the node refuses a dry run of it.
   * @param {Change} change
   * @param {object} options
   * @param {Seen} [options.seen] The revision that the user began from. By default, the one on screen.
   * @param {() => boolean} [options.wanted] Asked after the dry run, in case the user has typed on.
   * @returns {Promise<"applied" | "idle" | "cancelled">}
   */
  async open(change, { seen = this.scene?.here, wanted = () => true } = {}) {
    // Without a leader the node would wait for one, and the user with it.
    if (!seen || !this.scene?.overview.leader) throw new Error("Rules cannot be changed while there is no leader.");
    const { namespace } = address();
    const found = await preview(namespace, change, seen);
    if (this.#dialog.isOpen || namespace !== address().namespace || !wanted()) return "cancelled";
    if (found.idle) return "idle";

    this.#proposal = { namespace, change, seen, current: found.current, id: newRequestId() };
    fill(part("review-title"), change.title);
    fill(part("review-note"), change.note ?? "");
    showPreview(found);
    this.#signature.reset();
    this.#revert.value = "";
    return (await this.#dialog.open()) ? "applied" : "cancelled";
  }

  async #submit() {
    const proposal = this.#proposal;
    if (!proposal) return true;
    const { namespace, change, current, id } = proposal;
    try {
      const options = { ...this.#signature.take(), revert_after: this.#revert.value, if_revision: current.revision, request_id: id };
      toast(describeApplied(await send(namespace, change, options)));
    } catch (error) {
      if (error instanceof ApiError && error.status === 409) return this.#overtaken(proposal);
      throw withAdvice(error);
    }
    this.#onApplied();
    return true;
  }

  /**
   * Shows the change that came first, and leaves the user's own ready to apply on top of it.
   * @param {Proposal} proposal
   * @returns {Promise<boolean>}
   */
  async #overtaken(proposal) {
    const found = await preview(proposal.namespace, proposal.change, proposal.seen);
    if (found.idle) {
      toast("Someone else has just made the same change.");
      return true;
    }
    proposal.current = found.current;
    showPreview(found);
    throw new Error("Someone else changed the rules first, so yours is not applied yet. Look at both, then apply again.");
  }
}

/** @param {Preview} found */
function showPreview({ mine, theirs }) {
  part("review-meanwhile").hidden = theirs.length === 0;
  fill(part("review-theirs"), ...theirs);
  fill(part("review-diff"), ...mine);
}

/** @param {Result} result */
function describeApplied({ namespace, revision, repeated, lagging }) {
  const applied = `Revision ${revision} of ${namespace} ${repeated ? "was applied by your earlier try" : "is applied"}`;
  if (lagging.length === 0) return `${applied}, and every connected client has it.`;
  const more = lagging.length > shownLagging ? ` and ${lagging.length - shownLagging} more` : "";
  return `${applied}, but has not reached ${lagging.slice(0, shownLagging).join(", ")}${more}.`;
}
