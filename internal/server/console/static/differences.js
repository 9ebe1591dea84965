/** @import {Difference} from "./types.js" */
import { el } from "./dom.js";
import { counted } from "./format.js";

const shown = 200;
const tones = { added: "good", removed: "critical", changed: "info" };

/** @param {Difference[]} differences */
export function describeDifferences(differences) {
  if (differences.length === 0) return [el("p", "muted", "No rule changes.")];
  const tally = Object.keys(tones).map((change) => `${differences.filter((d) => d.change === change).length} ${change}`);
  // Removals come first: of a long list, they are what must not be missed.
  const ordered = differences.toSorted((a, b) => Number(b.change === "removed") - Number(a.change === "removed"));
  return [
    differences.length > 3 && el("p", "muted", tally.join(", ")),
    ...ordered.slice(0, shown).map(describe),
    differences.length > shown && el("p", "muted", `${counted(differences.length - shown, "more change")} not shown.`),
  ];
}

/** @param {Difference} difference */
function describe({ kind, name, change, fields, afresh, loss }) {
  return el("div", "",
    el("div", "heading",
      el("span", `tag ${tones[change]}`, change), el("b", "", name),
      kind !== "rule" && el("span", "muted", kind),
      afresh && change === "changed" && el("span", "tag warning", "forgets what was spent")),
    !!loss && el("div", "field warn", loss),
    ...fields.map((field) => el("div", "field mono",
      `${field.field}: `,
      field.old !== "" && el("del", "", field.old),
      field.old !== "" && field.new !== "" && " → ",
      field.new !== "" && el("ins", "", field.new))));
}
