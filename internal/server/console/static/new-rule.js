/** @import {Review} from "./review.js" */
import { amend } from "./address.js";
import { ApiError } from "./api.js";
import { addRule } from "./changes.js";
import { loadDefinitions } from "./definitions.js";
import { FormDialog } from "./dialog.js";
import { find } from "./dom.js";

/** The dialog that makes a plain rule. The editor has the other fields. */
export class NewRule {
  #dialog = new FormDialog("new-rule", () => this.#submit());
  #resource = find("new-rule-resource", HTMLInputElement);
  #limit = find("new-rule-limit", HTMLInputElement);
  #per = find("new-rule-per", HTMLInputElement);
  #name = find("new-rule-name", HTMLInputElement);
  #shadow = find("new-rule-shadow", HTMLInputElement);
  #review;

  /** @param {Review} review */
  constructor(review) {
    this.#review = review;
  }

  /** @param {string} resource May be empty. */
  open(resource) {
    find("new-rule-form", HTMLFormElement).reset();
    this.#resource.value = resource;
    void this.#dialog.open();
    (resource ? this.#limit : this.#resource).focus();
  }

  async #submit() {
    const resource = this.#resource.value.trim();
    const per = this.#per.value.split(/[\s,]+/).filter(Boolean);
    const name = this.#name.value.trim() || (per.length > 0 ? `${resource}-per-${per.join("-")}` : resource);
    const { scene } = this.#review;
    if (scene && (await loadDefinitions(scene)).has(name)) throw new Error(`There is a rule named ${name} already. Give this one another name.`);
    const fields = { resource, limit: this.#limit.value.trim(), ...(per.length > 0 && { per }), ...(this.#shadow.checked && { shadow: true }) };
    const outcome = await this.#review.open(addRule(name, fields)).catch((error) => {
      throw error instanceof ApiError ? new Error(error.inWords) : error;
    });
    if (outcome === "applied") amend({ rule: name });
    return outcome !== "cancelled";
  }
}
