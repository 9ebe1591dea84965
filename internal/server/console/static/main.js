/** @import {Overview, Status, View} from "./types.js" */
import { notice, showAlerts } from "./alerts.js";
import { ApiError, get } from "./api.js";
import { button, el, fill, find, part } from "./dom.js";
import { EditorView } from "./editor.js";
import { FleetView } from "./fleet.js";
import { messageOf } from "./format.js";
import { HistoryView } from "./history.js";
import { Review } from "./review.js";
import { RulesView } from "./rules.js";
import { startTheme } from "./theme.js";
import { TokenDialog } from "./token.js";

const refreshInterval = 1000;

/** Polls the node and shows the view that the address names. */
class Console {
  #refresh = () => void this.#poll();
  #review = new Review(this.#refresh);
  #token = new TokenDialog(this.#refresh);
  #rules = new RulesView(this.#review, this.#refresh);
  #editor = new EditorView(this.#review, this.#refresh);
  /** @type {Map<string, View>} */
  #views = new Map(Object.entries({
    rules: this.#rules, fleet: new FleetView(this.#refresh), editor: this.#editor, history: new HistoryView(this.#review),
  }));
  #picker = find("namespace", HTMLSelectElement);
  #namespace = new URLSearchParams(location.search).get("namespace") ?? "";
  #timer = 0;
  #polling = false;
  #outdated = false;

  start() {
    addEventListener("hashchange", () => this.#route());
    addEventListener("keydown", (event) => this.#shortcut(event));
    document.addEventListener("visibilitychange", this.#refresh);
    this.#picker.addEventListener("change", () => this.#pick());
    this.#route();
  }

  get #view() {
    return this.#views.has(location.hash.slice(1)) ? location.hash.slice(1) : "rules";
  }

  #route() {
    for (const name of this.#views.keys()) {
      part(`view-${name}`).hidden = name !== this.#view;
      part(`tab-${name}`).ariaCurrent = name === this.#view ? "page" : null;
    }
    this.#refresh();
  }

  /** @param {KeyboardEvent} event */
  #shortcut(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open], :is(input, textarea, select):focus")) return;
    const view = event.key === "/" ? "rules" : [...this.#views.keys()][Number(event.key) - 1];
    if (!view) return;
    event.preventDefault();
    location.hash = view;
    this.#route();
    if (event.key !== "/") return;
    part("filter").focus();
    find("filter", HTMLInputElement).select();
  }

  #pick() {
    if (this.#editor.hasDraft && !confirm("Discard your draft in the editor?")) {
      this.#picker.value = this.#namespace;
      return;
    }
    this.#namespace = this.#picker.value;
    history.replaceState(null, "", `?${new URLSearchParams({ namespace: this.#namespace })}${location.hash}`);
    this.#rules.reset();
    this.#editor.reset();
    this.#refresh();
  }

  /** Runs one poll at a time. A request for another meanwhile voids its answer. */
  async #poll() {
    this.#outdated = true;
    if (this.#polling) return;
    this.#polling = true;
    clearTimeout(this.#timer);
    while (this.#outdated) {
      this.#outdated = false;
      await this.#load().catch((error) => this.#outdated || this.#fail(error));
    }
    this.#polling = false;
    if (!document.hidden) this.#timer = setTimeout(this.#refresh, refreshInterval);
  }

  async #load() {
    /** @type {Status} */
    const status = await get("v1/status");
    const names = status.namespaces.map(({ name }) => name);
    const namespace = this.#namespace || (names.includes("default") ? "default" : names[0] ?? "default");
    if (names.length > 0) this.#namespace = namespace;
    fill(this.#picker, ...[...new Set([...names, namespace])].map((name) => el("option", "", name)));
    if (!this.#picker.matches(":focus")) this.#picker.value = namespace;

    /** @type {Overview} */
    const overview = await get("v1/fleet", { namespace, ...(this.#view === "rules" ? this.#rules.query : { limit: 1 }) });
    if (this.#outdated) return;
    this.#review.hasLeader = overview.leader !== "";
    document.title = `${overview.alerts.length > 0 ? `(${overview.alerts.length}) ` : ""}${namespace} · Sluice`;
    showHealth(overview.leader ? "good" : "critical", `Revision ${overview.revision} · ${overview.leader ? `leader ${overview.leader}` : "no leader"}`);
    showAlerts(overview, status, (rule) => {
      location.hash = "rules";
      this.#rules.reveal(rule);
    });
    await this.#views.get(this.#view)?.show(overview, status);
    fill(part("failure"));
    document.body.classList.remove("outdated");
  }

  /** @param {unknown} error */
  #fail(error) {
    const status = error instanceof ApiError ? error.status : 0;
    if (status === 401) this.#token.refused();
    const denied = status === 401 || status === 403;
    document.body.classList.add("outdated");
    showHealth("critical", denied ? "No access" : "Not updating");
    fill(part("alerts"));
    fill(part("failure"), denied
      ? notice("critical", "No access", messageOf(error), button("link end", "Enter a token", () => this.#token.open()))
      : notice("critical", "Not updating", `${messageOf(error)} Trying again; any other node serves this console too.`));
  }
}

/**
 * @param {string} tone
 * @param {string} text
 */
function showHealth(tone, text) {
  part("health").className = `health ${tone}`;
  fill(part("health"), text);
}

startTheme();
new Console().start();
