/** @import {Address} from "./address.js" */
/** @import {Client, Overview, Scene} from "./types.js" */
import { amend } from "./address.js";
import { clipped, el, fill, find, part, setValue, table } from "./dom.js";
import { amount, counted, percent } from "./format.js";

const shownClients = 200;

/**
 * The addresses of the nodes that stand in for the leader, each with words for whom. Only a leader can count clients.
 * @param {Overview} overview
 * @returns {Map<string, string>}
 */
export function standIns({ clients, stand_ins }) {
  return new Map(stand_ins.map((node) => {
    const served = clients.filter((client) => client.stand_in === node).length;
    return [node, served > 0 ? ` for ${counted(served, "client")}` : ""];
  }));
}

/** Nodes, clients and breakers. */
export class FleetView {
  #filter = find("client-filter", HTMLInputElement);

  constructor() {
    this.#filter.addEventListener("input", () => amend({ client: this.#filter.value }));
  }

  /** @param {Address} now */
  follow({ client }) {
    setValue(this.#filter, client);
  }

  /** @param {Scene} scene */
  show({ overview, status, address }) {
    const standing = standIns(overview);
    fill(part("nodes"), table(["Node", "Address", "Role", "State"], status.members.map((member) => [
      el("span", "", el("b", "", member.id), member.id === status.id && el("span", "muted", " (this node)")),
      el("span", "mono", member.address),
      el("span", "", member.leader ? el("span", "tag info", "leader") : member.voter ? "voter" : "nonvoter",
        " ", standing.has(member.address) && el("span", "tag warning", `stands in${standing.get(member.address)}`)),
      status.stale ? el("span", "tag", "unknown") : member.healthy ? el("span", "tag good", "healthy") : el("span", "tag critical", "down"),
    ])));
    this.#showClients(overview, address.client.trim().toLowerCase());
    part("breakers-card").hidden = overview.breakers.length === 0;
    fill(part("breakers"), table(["Breaker", "Resource", "State"], overview.breakers.map((breaker) => [
      el("b", "", breaker.name), breaker.resource,
      el("span", "", ...stateTag("critical", "open in", breaker.open), ...stateTag("warning", "half-open in", breaker.half_open), ...stateTag("good", "closed in", breaker.closed)),
    ])));
  }

  /**
   * @param {Overview} overview
   * @param {string} filter
   */
  #showClients({ clients, leader }, filter) {
    const matched = clients.filter((client) => `${client.name} ${client.id}`.toLowerCase().includes(filter));
    if (matched.length === 0) {
      const none = filter ? "No client matches the filter." : "No client uses this namespace.";
      return fill(part("clients"), el("p", "empty", leader ? none : "Only a leader knows the clients."));
    }
    fill(part("clients"),
      table(["Client", "Kind", "State", "#Revision", "#Mean share", "#Offered/s", "#Refused/s"], matched.slice(0, shownClients).map((client) => [
        el("b", "", clipped(client.name || client.id)),
        client.door ? `doors of ${client.node}` : client.node ? `embedded in ${client.node}` : "client",
        clientState(client),
        el("span", client.lagging ? "bad" : "", client.revision),
        percent(client.share), amount(client.offered),
        el("span", client.refused > 0 ? "bad" : "muted", amount(client.refused)),
      ])),
      matched.length > shownClients && el("p", "empty", `${counted(matched.length - shownClients, "more client")}. Filter to find one.`));
  }
}

/**
 * @param {string} tone
 * @param {string} state
 * @param {number} clients
 */
function stateTag(tone, state, clients) {
  return clients > 0 ? [el("span", `tag ${tone}`, `${state} ${counted(clients, "client")}`), " "] : [];
}

/** @param {Client} client */
function clientState(client) {
  const overrideMinutes = Math.ceil(Number(client.override_left_ms) / 60_000);
  return el("span", "",
    client.fallback ? el("span", "tag critical", "fallback") : client.lagging ? el("span", "tag warning", "old rules") : el("span", "tag good", "connected"),
    " ", overrideMinutes > 0 && el("span", "tag warning", `local override for ${overrideMinutes} min`),
    " ", client.stand_in !== "" && el("span", "tag warning", `stand-in ${client.stand_in}`),
    " ", el("span", "muted", client.fallback_reason));
}
