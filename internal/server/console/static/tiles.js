/** @import {Overview} from "./types.js" */
import { el, fill, part } from "./dom.js";
import { amount, percent } from "./format.js";

/**
 * Shows the sums over all rules.
 * @param {Overview} overview
 */
export function showTiles({ total, clients, leader }) {
  const inFallback = clients.filter((client) => client.fallback).length;
  /**
   * @param {string} name
   * @param {number} value
   * @param {string} note
   */
  const tile = (name, value, note, className = "") =>
    el("div", "card", el("dt", "", name), leader ? el("dd", className, amount(value), el("small", "", note)) : el("dd", "muted", "–"));
  fill(part("tiles"),
    tile("Offered, all rules", total.offered, "/s"),
    tile("Admitted", total.admitted, "/s"),
    tile("Refused", total.refused, total.refused > 0 ? `/s · ${percent(total.refused / total.offered)}` : "/s", total.refused > 0 ? "bad" : ""),
    tile("Clients", clients.length, inFallback > 0 ? `(${inFallback} in fallback)` : "none in fallback"));
}
