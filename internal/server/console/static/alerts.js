/** @import {Overview, Status} from "./types.js" */
import { button, el, fill, part } from "./dom.js";
import { dateAndTime } from "./format.js";

/** @type {Record<string, string>} */
const titles = {
  "no-leader": "No leader",
  "clients-in-fallback": "Fallback",
  "revision-lag": "Revision lag",
  "rule-refusing": "Refusing",
  "above-limit": "Above the limit",
};

/**
 * @param {string} tone
 * @param {string} title
 * @param {string} text
 * @param {HTMLElement | false} action
 */
export function notice(tone, title, text, action = false) {
  return el("div", `notice ${tone}`, el("strong", "", title), el("span", "", text), action);
}

/**
 * Shows the alerts that hold, and what is due to change by itself.
 * @param {Overview} overview
 * @param {Status} status
 * @param {(rule: string) => void} reveal
 */
export function showAlerts(overview, status, reveal) {
  const { revision, revert_at, override_until } = status.namespaces.find(({ name }) => name === overview.namespace) ?? {};
  /** @param {string} rule */
  const link = (rule) => Object.assign(button("link end", "Show rule", () => reveal(rule)), { title: rule });
  fill(part("alerts"),
    ...overview.alerts.map(({ kind, severity, rule, summary }) => notice(severity, titles[kind] ?? kind, summary, rule !== "" && link(rule))),
    !!revert_at && notice("info", "Temporary", `Revision ${revision} will be reverted on ${dateAndTime(revert_at)}.`),
    !!override_until && notice("warning", "Local override", `This node ignores the cluster's rules until ${dateAndTime(override_until)}.`));
}
