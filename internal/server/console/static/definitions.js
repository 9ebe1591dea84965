// The rules as they were written, which say more than the fleet's figures do.

/** @import {Definition, RuleFile, Scene} from "./types.js" */
import { get } from "./api.js";
import { el } from "./dom.js";
import { counted } from "./format.js";
import { perRevision } from "./scope.js";

const shownValues = 8;

/**
 * The rules of the namespace on screen, by name.
 * @type {(scene: Scene) => Promise<Map<string, Definition>>}
 */
export const loadDefinitions = perRevision(async (namespace) => {
  /** @type {RuleFile} */
  const { set, resolved } = await get("v1/rules", { namespace });
  return new Map(resolved.rules.map(({ name = "", scope }, i) => [name, { ...set.rules[i], ...(scope === "local" && { scope }) }]));
});

/**
 * A few words for each thing that narrows a rule or varies its limit.
 * @param {Definition} rule
 */
export function traits({ unit, match, except, overrides, tiers, ban }) {
  return [
    unit && `counts ${unit}`,
    match && `matches on ${Object.keys(match).join(", ")}`,
    except && `exceptions by ${Object.keys(except).join(", ")}`,
    tiers && `tiers by ${tiers.label}`,
    overrides && counted(Object.keys(overrides).length, "override"),
    ban && `ban ${ban}`,
  ];
}

/**
 * Every field that the rule sets, under the name that a rule file gives it.
 * @param {Definition} rule
 */
export function describeFields({ name: _name, description: _description, tiers, ...fields }) {
  const all = { ...fields, ...(tiers && { [`tiers by ${tiers.label}`]: tiers.limits }) };
  return el("dl", "fields", ...Object.entries(all).flatMap(([field, value]) => [el("dt", "", field), el("dd", "mono", ...lines(value))]));
}

/** @param {unknown} value */
function lines(value) {
  if (!(value instanceof Object) || Array.isArray(value)) return [inline(value)];
  const entries = Object.entries(value);
  return [
    ...entries.slice(0, shownValues).map(([label, item]) => el("div", "", `${label}: ${inline(item)}`)),
    entries.length > shownValues && el("div", "muted", `and ${entries.length - shownValues} more`),
  ];
}

/**
 * @param {unknown} value A plain value, a pattern, or a list of those.
 * @returns {string}
 */
function inline(value) {
  if (Array.isArray(value)) {
    return value.slice(0, shownValues).map(inline).join(", ") + (value.length > shownValues ? ` and ${value.length - shownValues} more` : "");
  }
  return value instanceof Object && "pattern" in value ? `pattern ${value.pattern}` : String(value);
}
