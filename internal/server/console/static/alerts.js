/** @import {Scene} from "./types.js" */
import { el, fill, link, part } from "./dom.js";
import { standIns } from "./fleet.js";
import { dateAndTime } from "./format.js";

/** @type {Record<string, string>} */
const titles = { "clients-in-fallback": "Fallback", "rule-refusing": "Refusing", "above-limit": "Above the limit", "voter-down": "Node down" };

/** @param {string} kind Such as "no-leader". */
function titleOf(kind) {
  return titles[kind] ?? kind.charAt(0).toUpperCase() + kind.slice(1).replaceAll("-", " ");
}

/**
 * @param {string} tone
 * @param {string} title
 * @param {string} text
 * @param {(HTMLElement | false)[]} actions
 */
export function notice(tone, title, text, ...actions) {
  return el("div", `notice ${tone}`, el("strong", "", title), el("span", "", text), ...actions);
}

/** @param {Scene} scene */
export function showAlerts({ overview, here }) {
  fill(part("alerts"),
    !!here.override_until && notice("warning", "Local override", `This node ignores the cluster's rules until ${dateAndTime(here.override_until)}.`),
    ...[...standIns(overview)].map(([node, forWhom]) =>
      notice("warning", "Stand-in", `${node} is deciding in the leader's place${forWhom}.`, link("link end", "Show nodes", { view: "fleet" }))),
    ...overview.alerts.map(({ kind, severity, rule, summary }) =>
      notice(severity, titleOf(kind), summary, rule !== "" && link("link end", "Show rule", { view: "rules", rule }))));
}
