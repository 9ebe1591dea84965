/** @import {Address} from "./address.js" */
/** @import {Definition, KeyPage, Scene, Usage} from "./types.js" */
import { amend, go } from "./address.js";
import { ApiError, get } from "./api.js";
import { loadDefinitions } from "./definitions.js";
import { el, fill, find, option, part, setValue } from "./dom.js";
import { counted } from "./format.js";
import { KeyDialog } from "./key-dialog.js";
import { usageTable } from "./key-table.js";

const listed = 50;

/** One key's use under each rule, and the keys of one rule. */
export class KeysView {
  #search = find("key-search", HTMLInputElement);
  #rule = find("key-rule", HTMLSelectElement);
  #blocked = find("key-blocked", HTMLInputElement);
  #dialog;
  /** What the list on screen answers. Listing walks every key of a rule, so it is not repeated each second. */
  #listedQuery = "";

  /** @param {() => void} refresh */
  constructor(refresh) {
    const reload = () => {
      this.#listedQuery = "";
      refresh();
    };
    this.#dialog = new KeyDialog(reload);
    const search = () => go({ key: this.#search.value.trim(), under: this.#rule.value, blocked: this.#blocked.checked ? "true" : "" });
    for (const field of [this.#rule, this.#blocked]) field.addEventListener("change", search);
    part("key-form").addEventListener("submit", (event) => {
      event.preventDefault();
      search();
    });
    part("key-list-reload").addEventListener("click", reload);
  }

  /** @param {Address} now */
  follow({ key, blocked }) {
    setValue(this.#search, key);
    this.#blocked.checked = blocked !== "";
    this.#listedQuery = "";
  }

  /** @param {Scene} scene */
  async show(scene) {
    const { under: rule, key } = scene.address;
    const definitions = await loadDefinitions(scene);
    const keyed = [...definitions].filter(([, { per, scope }]) => per && scope !== "local").map(([name]) => name);
    fill(this.#rule, option("", "All rules"), ...[...new Set([...keyed, rule])].filter(Boolean).map((name) => option(name, name)));
    setValue(this.#rule, rule);

    const oneBudget = definitions.has(rule) && !definitions.get(rule)?.per;
    if (oneBudget && key !== "") return amend({ under: "" });
    part("key-hint").hidden = rule !== "" || key !== "";
    part("key-usage-card").hidden = key === "" && !oneBudget;
    part("key-list-card").hidden = rule === "" || oneBudget;
    if (key !== "" || oneBudget) await this.#showUsage(scene, definitions);
    if (rule !== "" && !oneBudget) await this.#showList(scene, definitions);
  }

  /**
   * @param {Scene} scene
   * @param {Map<string, Definition>} definitions
   */
  async #showUsage({ address: { namespace, under: rule, key } }, definitions) {
    fill(part("key-usage-title"), ...(key ? ["Use of ", el("span", "mono", key)] : [`Use of ${rule}`]));
    await showOrExplain(part("key-usage"), async () => {
      /** @type {{rules: Usage[], stale: boolean}} */
      const { rules, stale } = await get("v1/keys/usage", { namespace, key, rule });
      return [
        stale && el("p", "remark bad", "No leader confirmed these figures, so they may be out of date. Keys can be changed once there is a leader."),
        rules.length > 0
          ? usageTable("rule", rules, definitions, stale ? undefined : this.#dialog)
          : el("p", "empty", "This key has used nothing under any rule. Choose a rule to block it, or to find keys that contain this text. " +
            "Access lists and rules of scope local can also refuse it, and are not shown here."),
      ];
    });
  }

  /**
   * @param {Scene} scene
   * @param {Map<string, Definition>} definitions
   */
  async #showList({ address: { namespace, under: rule, key, blocked }, overview }, definitions) {
    const query = { namespace, rule, filter: key, blocked: blocked && true, sort: "used", limit: listed };
    fill(part("key-list-title"), key ? `Keys of ${rule} that contain ${key}` : `Keys of ${rule}`);
    if (!overview.leader) {
      this.#listedQuery = "";
      return fill(part("key-list"), el("p", "empty", "Only a leader can list keys."));
    }
    if (JSON.stringify(query) === this.#listedQuery) return;
    this.#listedQuery = JSON.stringify(query);
    await showOrExplain(part("key-list"), async () => {
      /** @type {KeyPage} */
      const { keys, total } = await get("v1/keys", query);
      return [
        keys.length > 0 ? usageTable("key", keys, definitions, this.#dialog) : el("p", "empty", total > 0 ? "No key matches." : "No key has used this rule lately."),
        keys.length > 0 && el("p", "remark muted", `${keys.length < listed ? "" : `The ${listed} with the most use. `}The rule holds ${counted(total, "key")}.`),
      ];
    }).catch((error) => {
      this.#listedQuery = "";
      throw error;
    });
  }
}

/**
 * Fills a place with what load returns, or with the node's reason for refusing it.
 * @param {HTMLElement} place
 * @param {() => Promise<(HTMLElement | false)[]>} load
 */
async function showOrExplain(place, load) {
  try {
    fill(place, ...await load());
  } catch (error) {
    if (!(error instanceof ApiError) || [0, 401, 403].includes(error.status)) throw error;
    fill(place, el("p", "empty error", error.message));
  }
}
