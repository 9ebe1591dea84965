/** @import {Overview} from "./types.js" */
/** @import {Review} from "./review.js" */
import { DetailPanel } from "./detail.js";
import { el, fill, find, part } from "./dom.js";
import { amount, counted, percent } from "./format.js";
import { RuleRow } from "./rule-row.js";

const pageSize = 50;

/** The table of rules. The node filters, sorts and pages it. */
export class RulesView {
  #body = part("rules");
  #filter = find("filter", HTMLInputElement);
  #sort = find("sort", HTMLSelectElement);
  #detail = new DetailPanel();
  #review;
  #refresh;
  #offset = 0;
  #selected = "";
  #newOrder = false;
  /** @type {Map<string, RuleRow>} */
  #rows = new Map();

  /**
   * @param {Review} review
   * @param {() => void} refresh
   */
  constructor(review, refresh) {
    this.#review = review;
    this.#refresh = refresh;
    this.#filter.addEventListener("input", () => this.#turnTo(0));
    this.#sort.addEventListener("change", () => this.#turnTo(0));
    part("page-previous").addEventListener("click", () => this.#turnTo(this.#offset - pageSize));
    part("page-next").addEventListener("click", () => this.#turnTo(this.#offset + pageSize));
    this.#body.addEventListener("click", (event) => this.#selectRowOf(event.target));
    this.#body.addEventListener("focusin", (event) => this.#selectRowOf(event.target));
    this.#body.addEventListener("keydown", (event) => this.#step(event));
    this.#filter.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" && event.key !== "ArrowDown") return;
      event.preventDefault();
      this.#body.querySelector("button")?.focus();
    });
  }

  /** What this view asks of /v1/fleet. */
  get query() {
    return { filter: this.#filter.value.trim(), sort: this.#sort.value, offset: this.#offset, limit: pageSize, trends: true };
  }

  /** Forgets the namespace that was on show. */
  reset() {
    this.#rows.clear();
    this.#body.replaceChildren();
    this.#selected = this.#filter.value = "";
    this.#offset = 0;
  }

  /** @param {string} name */
  reveal(name) {
    this.#selected = name;
    if (!this.#rows.has(name)) this.#filter.value = name;
    this.#turnTo(this.#rows.has(name) ? this.#offset : 0);
  }

  /** @param {Overview} overview */
  async show(overview) {
    part("rules-none").hidden = overview.rule_count > 0 || !overview.leader;
    part("rules-unknown").hidden = overview.rule_count > 0 || !!overview.leader;
    part("rules-some").hidden = overview.rule_count === 0;
    if (this.#offset > 0 && overview.rules.length === 0) return this.#turnTo(0);
    showTiles(overview);
    this.#showRows(overview);

    const end = this.#offset + overview.rules.length;
    part("rules-unmatched").hidden = overview.matched > 0;
    fill(part("page-range"), (overview.matched > pageSize ? `${this.#offset + 1}–${end} of ` : "") + counted(overview.matched, "rule"));
    for (const [id, possible] of Object.entries({ "page-previous": this.#offset > 0, "page-next": end < overview.matched })) {
      Object.assign(find(id, HTMLButtonElement), { disabled: !possible, hidden: overview.matched <= pageSize });
    }

    const selected = (this.#selected ||= overview.rules[0]?.name ?? "");
    this.#markSelected();
    if (!(await this.#detail.show(overview.namespace, selected)) && this.#selected === selected) this.#selected = "";
  }

  /** @param {Overview} overview */
  #showRows(overview) {
    const listed = new Set(overview.rules.map((rule) => rule.name));
    for (const [name, row] of this.#rows) {
      if (listed.has(name) || row.editing) continue;
      row.node.remove();
      this.#rows.delete(name);
    }
    // Rows keep their places while someone is aiming at one.
    const aiming = !this.#newOrder && this.#body.matches(":hover, :has(:focus-visible)");
    const held = aiming || [...this.#rows.values()].some((row) => row.editing);
    this.#newOrder = false;
    overview.rules.forEach((rule, i) => {
      const row = this.#rows.get(rule.name) ?? new RuleRow(rule, overview, this.#review);
      this.#rows.set(rule.name, row);
      row.update(rule, overview);
      const occupant = held ? null : this.#body.children[i] ?? null;
      if (held ? !row.node.isConnected : occupant !== row.node) this.#body.insertBefore(row.node, occupant);
    });
  }

  #markSelected() {
    for (const [name, row] of this.#rows) row.node.classList.toggle("selected", name === this.#selected);
  }

  /** @param {EventTarget | null} target */
  #selectRowOf(target) {
    const name = target instanceof Element && target.closest("tr")?.dataset["rule"];
    if (!name || name === this.#selected) return;
    this.#selected = name;
    this.#markSelected();
    this.#refresh();
  }

  /**
   * Moves the focus to the same button of the row above or below.
   * @param {KeyboardEvent} event
   */
  #step(event) {
    if (!(event.target instanceof HTMLButtonElement) || !["ArrowUp", "ArrowDown"].includes(event.key)) return;
    event.preventDefault();
    const row = event.target.closest("tr");
    const column = [...(row?.querySelectorAll("button") ?? [])].indexOf(event.target);
    const next = event.key === "ArrowUp" ? row?.previousElementSibling : row?.nextElementSibling;
    next?.querySelectorAll("button")[column]?.focus();
  }

  /** @param {number} offset */
  #turnTo(offset) {
    this.#offset = Math.max(offset, 0);
    this.#newOrder = true;
    this.#refresh();
  }
}

/** @param {Overview} overview */
function showTiles({ total, clients, leader }) {
  const inFallback = clients.filter((client) => client.fallback).length;
  /**
   * @param {string} name
   * @param {number} value
   * @param {string} note
   */
  const tile = (name, value, note, className = "") =>
    el("div", "card", el("dt", "", name), leader ? el("dd", className, amount(value), el("small", "", note)) : el("dd", "muted", "–"));
  fill(part("tiles"),
    tile("Offered, all rules", total.offered, "/s"),
    tile("Admitted", total.admitted, "/s"),
    tile("Refused", total.refused, total.refused > 0 ? `/s · ${percent(total.refused / total.offered)}` : "/s", total.refused > 0 ? "bad" : ""),
    tile("Clients", clients.length, inFallback > 0 ? `(${inFallback} in fallback)` : "none in fallback"));
}
