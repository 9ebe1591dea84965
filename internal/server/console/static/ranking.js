/** @import {Client, KeyRates, Rule} from "./types.js" */
import { clipped, el, link } from "./dom.js";
import { amount, percent } from "./format.js";

const shownClients = 6;

/**
 * A list of keys, each of which leads to its use under every rule.
 * @param {string} id
 * @param {string} title
 * @param {KeyRates[]} keys
 * @param {Rule} rule
 */
export function rankKeys(id, title, keys, rule) {
  const busiest = Math.max(...keys.map(({ offered }) => offered)) || 1;
  return keys.length > 0 && el("div", `ranking ${id}`,
    el("h3", "", `${title}, by ${rule.per.join(", ")}`),
    ...keys.flatMap(({ key, offered, refused }) => [
      keyName(key, rule),
      meter((offered - refused) / busiest, refused / busiest),
      el("span", "number", `${amount(offered)}/s`, refused > 0 && el("span", "bad", ` · ${amount(refused)} ${rule.shadow ? "over" : "refused"}`)),
    ]));
}

/**
 * @param {string} key As the fleet's figures give it: "(none)" for a missing label, and cut short with "…" if it is long.
 * @param {Rule} rule
 */
function keyName(key, rule) {
  if (key === "(none)") return el("span", "muted", "(no label)");
  if (rule.scope === "local") return clipped(key, "mono");
  const search = key.endsWith("…") ? { key: key.slice(0, -1), under: rule.name } : { key, under: "" };
  return Object.assign(link("link mono clip", key, { view: "keys", ...search }), { title: key });
}

/** @param {Client[]} clients Largest share first. */
export function rankShares(clients) {
  return clients.length > 0 && el("div", "ranking",
    el("h3", "", clients.length > shownClients ? `Largest of ${clients.length} shares in an outage` : "Shares in an outage"),
    ...clients.slice(0, shownClients).flatMap((client) => [
      clipped(client.name || client.id), meter(client.share, 0), el("span", "number", percent(client.share)),
    ]));
}

/**
 * @param {number} admitted From 0 to 1.
 * @param {number} refused From 0 to 1.
 */
export function meter(admitted, refused) {
  return el("span", "meter", ...Object.entries({ admitted, refused }).map(([className, share]) => {
    const bar = el("i", className);
    bar.style.width = `${(100 * Math.min(Math.max(share, 0), 1)).toFixed(1)}%`;
    return bar;
  }));
}
