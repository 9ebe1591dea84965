/** @import {Status} from "./types.js" */
import { address, go } from "./address.js";
import { get } from "./api.js";
import { FormDialog } from "./dialog.js";
import { fill, find, option, part } from "./dom.js";

/**
 * The namespaces that have rules, then the empty ones to which the caller is limited.
 * @param {Status} status
 */
function namesIn({ namespaces, caller }) {
  return [...namespaces.map(({ name }) => name), ...caller.namespaces];
}

/**
 * The namespace to open where the address names none.
 * @param {Status} status
 */
export function firstNamespace(status) {
  const withRules = status.namespaces.map(({ name }) => name);
  return withRules.includes("default") ? "default" : namesIn(status)[0] ?? "default";
}

/** Chooses a namespace, or names a new one. */
export class NamespacePicker {
  #select = find("namespace", HTMLSelectElement);
  #name = find("new-namespace-name", HTMLInputElement);
  #dialog = new FormDialog("new-namespace", () => this.#create());
  /** @type {string[]} */
  #names = [];

  constructor() {
    this.#select.addEventListener("change", () => go({ namespace: this.#select.value }));
    part("new-namespace-open").addEventListener("click", () => {
      this.#name.value = "";
      void this.#dialog.open();
    });
  }

  /** @param {Status} status */
  show(status) {
    const names = namesIn(status);
    if (names.join() === this.#names.join()) return;
    this.#names = names;
    this.follow();
  }

  follow() {
    const { namespace } = address();
    fill(this.#select, ...[...new Set([...this.#names, namespace])].filter(Boolean).map((name) => option(name, name)));
    this.#select.value = namespace;
  }

  /** A namespace begins with its first rule, so this only has the node check the name. */
  async #create() {
    const namespace = this.#name.value.trim();
    await get("v1/history", { namespace });
    go({ namespace, view: "rules" });
    return true;
  }
}
