import { go, viewNames } from "./address.js";
import { find } from "./dom.js";

/** A digit opens a view, and "/" goes to the search field of the keys or the rules. */
export function startShortcuts() {
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open], :is(input, textarea, select):focus")) return;
    const view = viewNames[Number(event.key) - 1];
    if (!view && event.key !== "/") return;
    event.preventDefault();
    if (view) return go({ view });
    const inKeys = location.hash === "#keys";
    if (!inKeys) go({ view: "rules" });
    const field = find(inKeys ? "key-search" : "filter", HTMLInputElement);
    field.focus();
    field.select();
  });
}
