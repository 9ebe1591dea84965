// Building the page. Strings become text nodes, never markup.

/** @import {Address} from "./address.js" */
import { href } from "./address.js";

/** @typedef {Node | string | false} Child */

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {string} className
 * @param {Child[]} children
 */
export function el(tag, className = "", ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter((child) => child !== false));
  return node;
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string)[]} children
 */
export function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, String(value));
  node.append(...children);
  return node;
}

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 */
export function find(id, type) {
  const node = document.getElementById(id);
  if (!(node instanceof type)) throw new Error(`the page has no ${type.name} #${id}`);
  return node;
}

/** @param {string} id */
export function part(id) {
  return find(id, HTMLElement);
}

/**
 * Replaces a node's children only where they differ, so that a refresh leaves
 * focus and selected text alone. A child with listeners must differ in its
 * markup whenever it differs in behaviour.
 * @param {Element} node
 * @param {Child[]} children
 */
export function fill(node, ...children) {
  const wanted = children.filter((child) => child !== false).map((child) => (typeof child === "string" ? new Text(child) : child));
  wanted.forEach((child, i) => {
    const present = node.childNodes[i];
    if (!present) node.append(child);
    else if (present.isEqualNode(child)) return;
    else if (present instanceof Element && sameContainer(present, child)) fill(present, ...child.childNodes);
    else present.replaceWith(child);
  });
  while (node.childNodes.length > wanted.length) node.lastChild?.remove();
}

/**
 * @param {Element} present
 * @param {Node} wanted
 */
function sameContainer(present, wanted) {
  return !(present instanceof HTMLButtonElement) && present.cloneNode().isEqualNode(wanted.cloneNode());
}

/**
 * @param {string} className
 * @param {string} text
 * @param {() => void} onClick
 * @param {string} [title] Says what it acts on, where the text does not.
 */
export function button(className, text, onClick, title) {
  const node = el("button", className, text);
  if (title) node.title = title;
  node.addEventListener("click", onClick);
  return node;
}

/**
 * A link to the present address with some changes.
 * @param {string} className
 * @param {string} text
 * @param {Partial<Address>} changes
 */
export function link(className, text, changes) {
  return Object.assign(el("a", className, text), { href: href(changes) });
}

/**
 * @param {string} value
 * @param {string} text
 */
export function option(value, text) {
  return Object.assign(el("option", "", text), { value });
}

/**
 * Sets a field only if it differs, so that its caret or open list stays.
 * @param {HTMLInputElement | HTMLSelectElement} field
 * @param {string} value
 */
export function setValue(field, value) {
  if (field.value !== value) field.value = value;
}

/**
 * One line of a user's text, cut short if need be, and whole in its tooltip.
 * @param {string} text
 */
export function clipped(text, className = "") {
  const node = el("span", `clip ${className}`, text);
  node.title = text;
  return node;
}

/**
 * On a narrow screen each row becomes a card, whose cells carry their headings.
 * @param {string[]} headings One that begins with "#" heads a column of numbers.
 * @param {Child[][]} rows
 */
export function table(headings, rows) {
  const align = headings.map((heading) => (heading.startsWith("#") ? "number" : ""));
  const labels = headings.map((heading) => heading.replace("#", ""));
  /** @type {(content: Child, i: number) => HTMLElement} */
  const cell = (content, i) => {
    const node = el("td", align[i], content);
    node.dataset["label"] = labels[i];
    return node;
  };
  return el("table", "stacks",
    el("thead", "", el("tr", "", ...labels.map((label, i) => el("th", align[i], label)))),
    el("tbody", "", ...rows.map((row) => el("tr", "", ...row.map(cell)))));
}

/** @param {string} message */
export function toast(message) {
  const text = new Text(message);
  part("toast").replaceChildren(text);
  setTimeout(() => text.remove(), 7000);
}
