import { address } from "./address.js";
import { newRequestId, post, withAdvice } from "./api.js";
import { FormDialog, Signature } from "./dialog.js";
import { fill, find, part, toast } from "./dom.js";

const actions = {
  reset: { verb: "Reset", effect: "What it has used or was granted is forgotten, and any ban or block ends.", done: "is reset" },
  grant: { verb: "Grant more to", effect: "It may use this much more than its limit, once.", done: "has its grant" },
  block: { verb: "Block", effect: "The rule refuses all its requests for this long.", done: "is blocked" },
  unblock: { verb: "Unblock", effect: "Its block or ban ends. What it has used still counts.", done: "is unblocked" },
};

/** @typedef {keyof typeof actions} Action */

/** The dialog that resets, credits, blocks or unblocks one key. */
export class KeyDialog {
  #dialog = new FormDialog("adjust", () => this.#submit());
  #signature = new Signature("adjust");
  #amount = find("adjust-amount", HTMLInputElement);
  #duration = find("adjust-for", HTMLInputElement);
  #onDone;
  /** @type {{action: Action, namespace: string, rule: string, key: string, request_id: string} | undefined} */
  #target;

  /** @param {() => void} onDone */
  constructor(onDone) {
    this.#onDone = onDone;
  }

  /**
   * @param {Action} action
   * @param {string} rule
   * @param {string} key Empty for a rule without `per`.
   */
  open(action, rule, key) {
    this.#target = { action, namespace: address().namespace, rule, key, request_id: newRequestId() };
    find("adjust-form", HTMLFormElement).reset();
    this.#signature.reset();
    fill(part("adjust-title"), `${actions[action].verb} ${key || rule}`);
    fill(part("adjust-rule"), rule);
    fill(part("adjust-effect"), actions[action].effect);
    this.#amount.disabled = action !== "grant";
    this.#duration.disabled = action !== "block";
    void this.#dialog.open();
  }

  async #submit() {
    if (!this.#target) return true;
    const { action, ...request } = this.#target;
    const size = { amount: action === "grant" ? this.#amount.value : "", for: action === "block" ? this.#duration.value.trim() : "" };
    try {
      await post(`v1/keys/${action}`, { ...request, ...size, ...this.#signature.take() });
    } catch (error) {
      throw withAdvice(error);
    }
    toast(`${request.key || "The budget"} ${actions[action].done} under ${request.rule}.`);
    this.#onDone();
    return true;
  }
}
