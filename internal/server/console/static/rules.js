/** @import {Address} from "./address.js" */
/** @import {Scene} from "./types.js" */
/** @import {Review} from "./review.js" */
import { address, amend, go, href } from "./address.js";
import { loadDefinitions } from "./definitions.js";
import { DetailPanel } from "./detail.js";
import { fill, find, part, setValue } from "./dom.js";
import { counted } from "./format.js";
import { NewRule } from "./new-rule.js";
import { RuleTable } from "./rule-table.js";
import { showTiles } from "./tiles.js";
import { showUncovered } from "./uncovered.js";

const pageSize = 50;

/**
 * What this view asks of /v1/fleet. The node filters, sorts and pages the rules.
 * @param {Address} now
 */
export function rulesQuery({ filter, sort, page }) {
  return { filter: filter.trim(), sort, offset: (page - 1) * pageSize, limit: pageSize, trends: true };
}

/** A page of rules, the selected one, and the traffic that has none. */
export class RulesView {
  #filter = find("filter", HTMLInputElement);
  #sort = find("sort", HTMLSelectElement);
  #table;
  #detail;
  #newRule;

  /** @param {Review} review */
  constructor(review) {
    this.#table = new RuleTable(review);
    this.#detail = new DetailPanel(review);
    this.#newRule = new NewRule(review);
    this.#filter.addEventListener("input", () => amend({ filter: this.#filter.value, page: 1 }));
    this.#sort.addEventListener("change", () => amend({ sort: this.#sort.value, page: 1 }));
    part("page-previous").addEventListener("click", () => go({ page: address().page - 1 }));
    part("page-next").addEventListener("click", () => go({ page: address().page + 1 }));
    for (const id of ["rules-add", "rules-add-first"]) part(id).addEventListener("click", () => this.#newRule.open(""));
    this.#filter.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" && event.key !== "ArrowDown") return;
      event.preventDefault();
      this.#table.focus();
    });
  }

  /** @param {Address} now */
  follow({ filter, sort, rule }) {
    setValue(this.#filter, filter);
    setValue(this.#sort, sort);
    find("rules-editor", HTMLAnchorElement).href = href({ view: "editor" });
    if (rule) this.#table.mark(rule);
  }

  /** @param {Scene} scene */
  async show(scene) {
    const { overview, address: now } = scene;
    if (now.page > 1 && overview.rules.length === 0) return amend({ page: 1 });
    const definitions = overview.rule_count > 0 ? await loadDefinitions(scene) : new Map();
    part("rules-none").hidden = overview.rule_count > 0 || !overview.leader;
    part("rules-unknown").hidden = overview.rule_count > 0 || !!overview.leader;
    part("rules-some").hidden = overview.rule_count === 0;
    showTiles(overview);
    showUncovered(scene, (resource) => this.#newRule.open(resource));
    this.#table.show(scene, definitions);
    showPages(scene);

    // Until the address names a rule, the panel stays with the one that it first showed.
    const selected = now.rule || (this.#table.marked ?? overview.rules[0]?.name ?? "");
    this.#table.mark(selected);
    await this.#detail.show(scene, selected, definitions.get(selected));
  }
}

/** @param {Scene} scene */
function showPages({ overview: { rules, matched }, address: { page } }) {
  const start = (page - 1) * pageSize;
  const end = start + rules.length;
  part("rules-unmatched").hidden = matched > 0;
  fill(part("page-range"), (matched > pageSize ? `${start + 1}–${end} of ` : "") + counted(matched, "rule"));
  for (const [id, possible] of Object.entries({ "page-previous": page > 1, "page-next": end < matched })) {
    Object.assign(find(id, HTMLButtonElement), { disabled: !possible, hidden: matched <= pageSize });
  }
}
