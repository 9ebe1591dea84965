/** @import {Definition, Scene} from "./types.js" */
/** @import {Review} from "./review.js" */
import { address, amend, go } from "./address.js";
import { part } from "./dom.js";
import { RuleRow } from "./rule-row.js";

/** The rows of the rules, and moving among them. */
export class RuleTable {
  #body = part("rules");
  #review;
  /** @type {Map<string, RuleRow>} */
  #rows = new Map();
  /** @type {Scene | undefined} */
  #shown;

  /** @param {Review} review */
  constructor(review) {
    this.#review = review;
    this.#body.addEventListener("click", ({ target }) => {
      if (target instanceof Element && !target.closest(".limit, .switch, input")) selectRowOf(target, go);
    });
    this.#body.addEventListener("focusin", ({ target }) => {
      if (target instanceof HTMLButtonElement && target.matches(":focus-visible")) selectRowOf(target, amend);
    });
    this.#body.addEventListener("keydown", step);
  }

  /** The name of the highlighted row, if there is one. */
  get marked() {
    return this.#body.querySelector(".selected")?.getAttribute("data-rule") ?? undefined;
  }

  /** @param {string} selected */
  mark(selected) {
    for (const [name, row] of this.#rows) row.node.classList.toggle("selected", name === selected);
  }

  focus() {
    this.#body.querySelector("button")?.focus();
  }

  /**
   * @param {Scene} scene
   * @param {Map<string, Definition>} definitions
   */
  show(scene, definitions) {
    const { overview, address: now } = scene;
    const was = this.#shown?.address;
    this.#shown = scene;
    const listed = new Set(overview.rules.map((rule) => rule.name));
    for (const [name, row] of this.#rows) {
      if (was?.namespace === now.namespace && (listed.has(name) || row.editing)) continue;
      row.node.remove();
      this.#rows.delete(name);
    }
    // Rows keep their places while someone is aiming at one.
    const samePage = was?.filter === now.filter && was.sort === now.sort && was.page === now.page;
    const aiming = samePage && this.#body.matches(":hover, :has(:focus-visible)");
    const held = aiming || [...this.#rows.values()].some((row) => row.editing);
    overview.rules.forEach((rule, i) => {
      const row = this.#rows.get(rule.name) ?? new RuleRow(rule, this.#review);
      this.#rows.set(rule.name, row);
      row.update(rule, definitions.get(rule.name) ?? {}, scene);
      const occupant = held ? null : this.#body.children[i] ?? null;
      if (held ? !row.node.isConnected : occupant !== row.node) this.#body.insertBefore(row.node, occupant);
    });
  }
}

/**
 * @param {Element} target
 * @param {(changes: {rule: string}) => void} navigate
 */
function selectRowOf(target, navigate) {
  const rule = target.closest("tr")?.dataset["rule"];
  if (rule && rule !== address().rule) navigate({ rule });
}

/**
 * Moves the focus to the same button of the row above or below.
 * @param {KeyboardEvent} event
 */
function step(event) {
  if (!(event.target instanceof HTMLButtonElement) || !["ArrowUp", "ArrowDown"].includes(event.key)) return;
  event.preventDefault();
  const row = event.target.closest("tr");
  const column = [...(row?.querySelectorAll("button") ?? [])].indexOf(event.target);
  const next = event.key === "ArrowUp" ? row?.previousElementSibling : row?.nextElementSibling;
  next?.querySelectorAll("button")[column]?.focus();
}
