/** @import {Named, Scene} from "./types.js" */
import { button, el, fill, link, part, table } from "./dom.js";
import { rate } from "./format.js";

/**
 * Shows the traffic that nothing limits: resources that no rule matches, and namespaces without rules.
 * @param {Scene} scene
 * @param {(resource: string) => void} addRule
 */
export function showUncovered({ overview, here }, addRule) {
  const namespaces = overview.unknown_namespaces.filter(({ name }) => name !== here.name);
  fill(part("uncovered"),
    card("resources", "Resources without a rule", "Resource", overview.uncovered,
      (name) => button("admin", "Add a rule", () => addRule(name), `Add a rule for ${name}`)),
    card("namespaces", "Namespaces without rules", "Namespace", namespaces,
      (name) => link("button", "Open", { namespace: name, view: "rules" })));
}

/**
 * @param {string} className
 * @param {string} title
 * @param {string} heading
 * @param {Named[]} items
 * @param {(name: string) => HTMLElement} action
 */
function card(className, title, heading, items, action) {
  // By name, so that a row does not move away under the pointer as the rates change.
  const rows = items.toSorted((a, b) => a.name.localeCompare(b.name))
    .map((item) => [el("span", "name", item.name), rate(item.rate), el("span", "buttons", action(item.name))]);
  return items.length > 0 && el("div", `card ${className}`,
    el("div", "toolbar", el("h2", "", title), el("span", "muted", "No rule limits these requests.")),
    table([heading, "#Requests", ""], rows));
}
