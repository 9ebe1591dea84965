import { address } from "./address.js";
import { fill, find, part } from "./dom.js";
import { messageOf } from "./format.js";
import { belongTo } from "./scope.js";

const authorKey = "sluice.author";

/** A dialog around a form, whose parts have the ids ID-form, ID-error, ID-cancel and ID-apply. */
export class FormDialog {
  #dialog;
  #error;
  #apply;

  /**
   * @param {string} id
   * @param {() => Promise<boolean>} submit Says whether the dialog is done. What it throws is shown.
   */
  constructor(id, submit) {
    this.#dialog = find(id, HTMLDialogElement);
    this.#error = part(`${id}-error`);
    this.#apply = find(`${id}-apply`, HTMLButtonElement);
    part(`${id}-cancel`).addEventListener("click", () => this.#apply.disabled || this.#dialog.close());
    this.#dialog.addEventListener("cancel", (event) => this.#apply.disabled && event.preventDefault());
    // The Enter that opened the dialog may still be held down, and must not apply a change unseen.
    this.#dialog.addEventListener("keydown", (event) => event.key === "Enter" && event.repeat && event.preventDefault());
    part(`${id}-form`).addEventListener("submit", (event) => {
      event.preventDefault();
      void this.#submit(submit);
    });
  }

  get isOpen() {
    return this.#dialog.open;
  }

  /**
   * A dialog that has the attribute data-namespace names the namespace, and closes when the address leaves it.
   * @returns {Promise<boolean>} Whether it was done, and not cancelled.
   */
  async open(problem = "") {
    const { namespace } = address();
    if (this.#dialog.hasAttribute("data-namespace")) belongTo(this.#dialog, namespace);
    for (const name of this.#dialog.querySelectorAll(".namespace")) fill(name, namespace);
    fill(this.#error, problem);
    this.#dialog.returnValue = "";
    this.#dialog.showModal();
    await new Promise((closed) => this.#dialog.addEventListener("close", closed, { once: true }));
    return this.#dialog.returnValue === "done";
  }

  /** @param {() => Promise<boolean>} submit */
  async #submit(submit) {
    this.#apply.disabled = true;
    fill(this.#error);
    try {
      if (await submit()) this.#dialog.close("done");
    } catch (error) {
      fill(this.#error, messageOf(error));
    } finally {
      this.#apply.disabled = false;
    }
  }
}

/** The fields ID-reason and ID-author of a dialog. The browser remembers the author. */
export class Signature {
  #reason;
  #author;

  /** @param {string} id */
  constructor(id) {
    this.#reason = find(`${id}-reason`, HTMLInputElement);
    this.#author = find(`${id}-author`, HTMLInputElement);
  }

  reset() {
    this.#reason.value = "";
    this.#author.value = localStorage.getItem(authorKey) ?? "";
  }

  take() {
    localStorage.setItem(authorKey, this.#author.value);
    return { reason: this.#reason.value, author: this.#author.value };
  }
}
