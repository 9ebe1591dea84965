/** @import {Definition, Usage} from "./types.js" */
/** @import {Action, KeyDialog} from "./key-dialog.js" */
import { button, el, link, table } from "./dom.js";
import { dateAndTime, exact, fromNow } from "./format.js";
import { meter } from "./ranking.js";

/**
 * A table of budgets, each with what can be done to it.
 * @param {"rule" | "key"} subject What tells the rows apart.
 * @param {Usage[]} budgets
 * @param {Map<string, Definition>} definitions
 * @param {KeyDialog | undefined} dialog Without one, nothing can be changed.
 */
export function usageTable(subject, budgets, definitions, dialog) {
  const node = table([subject === "rule" ? "Rule" : "Key", "State", "Used", "#Left", "Resets", ""], budgets.map((usage) => {
    const definition = definitions.get(usage.rule) ?? {};
    // The budget of requests that lack the label has no key by which to change it.
    const named = usage.key !== "" || !definition.per;
    return [
      subject === "rule" ? ruleCell(usage, definition) : keyCell(usage),
      state(usage), use(usage, definition), exact(usage.remaining), usage.resets_at && usage.used > 0 ? instant(usage.resets_at) : "–",
      named && !!dialog && actions(usage, dialog),
    ];
  }));
  node.classList.add("usage");
  return node;
}

/**
 * @param {Usage} usage
 * @param {Definition} definition
 */
function ruleCell({ rule }, { description, disabled, shadow }) {
  const about = [disabled && "switched off", shadow && "shadow", description].filter(Boolean).join(" · ");
  return el("span", "", link("link name", rule, { view: "rules", rule }), el("span", "about", about));
}

/** @param {Usage} usage */
function keyCell({ key }) {
  return key ? link("link name mono", key, { key, under: "" }) : el("span", "muted", "(no label)");
}

/** @param {Usage} usage */
function state({ blocked_until, remaining }) {
  if (blocked_until) return el("span", "", el("span", "tag critical", "blocked"), el("span", "about", "ends ", instant(blocked_until)));
  return remaining > 0 ? el("span", "tag good", "within limit") : el("span", "tag warning", "spent");
}

/**
 * @param {Usage} usage
 * @param {Definition} definition
 */
function use({ used, limit, remaining, window }, { unit }) {
  const part = limit > 0 ? used / limit : 1;
  return el("span", "use",
    el("span", "", el("b", "", exact(used)), ` of ${exact(limit)}${unit ? ` ${unit}` : ""}${window ? `/${window}` : " at once"}`),
    remaining > 0 ? meter(part, 0) : meter(0, part));
}

/** @param {string} time */
function instant(time) {
  return Object.assign(el("time", "", fromNow(time)), { title: dateAndTime(time) });
}

/**
 * @param {Usage} usage
 * @param {KeyDialog} dialog
 */
function actions({ rule, key, blocked_until, window }, dialog) {
  /** @type {(action: Action, text: string) => HTMLElement} */
  const offer = (action, text) => button(action, text, () => dialog.open(action, rule, key), `${text} ${key} under ${rule}`);
  // Slots of a concurrency rule, which has no window, end with their calls.
  return el("span", "buttons admin",
    !!window && offer("reset", "Reset"), !!window && offer("grant", "Grant"),
    blocked_until ? offer("unblock", "Unblock") : offer("block", "Block"));
}
