// A part of the page that shows a namespace's data can be seen and used only
// while the address names that namespace. So a change, which goes to the
// namespace in the address, always goes to the one on screen.

/** @import {Scene} from "./types.js" */
import { address } from "./address.js";

/** Hides the parts, and closes the dialogs, that belong to another namespace than the address. */
export function veilOthers() {
  const { namespace } = address();
  for (const node of document.querySelectorAll("[data-namespace]")) {
    const foreign = namespace === "" || node.getAttribute("data-namespace") !== namespace;
    if (!(node instanceof HTMLDialogElement)) node.toggleAttribute("inert", foreign);
    else if (foreign) node.close();
  }
}

/**
 * Draws a scene into a part. While the part holds data of two namespaces, it belongs to neither.
 * @param {HTMLElement} node
 * @param {Scene} scene
 * @param {() => void | Promise<void>} draw
 */
export async function paint(node, { here }, draw) {
  if (node.dataset["namespace"] !== here.name) belongTo(node, "");
  await draw();
  belongTo(node, here.name);
}

/**
 * @param {HTMLElement} node
 * @param {string} namespace
 */
export function belongTo(node, namespace) {
  node.dataset["namespace"] = namespace;
  veilOthers();
}

/**
 * Tells revisions apart. A restore can reuse a number, so the time is part of it.
 * @param {{revision: number, time?: string}} revision
 */
export function stamp({ revision, time }) {
  return `${revision} ${time ?? ""}`;
}

/**
 * Loads something once for each revision of the namespace on screen.
 * @template T
 * @param {(namespace: string) => Promise<T>} load
 * @returns {(scene: Scene) => Promise<T>}
 */
export function perRevision(load) {
  /** @type {{version: string, value: T} | undefined} */
  let kept;
  return async ({ here, status }) => {
    const version = `${here.name} ${stamp(here)} ${status.stale}`;
    if (kept?.version !== version) kept = { version, value: await load(here.name) };
    return kept.value;
  };
}
