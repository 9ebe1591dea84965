/** @import {Overview, Scene, Status, View} from "./types.js" */
import { address, amend, followAddress } from "./address.js";
import { notice, showAlerts } from "./alerts.js";
import { ApiError, get } from "./api.js";
import { button, fill, part } from "./dom.js";
import { EditorView } from "./editor.js";
import { FleetView } from "./fleet.js";
import { messageOf } from "./format.js";
import { showCluster, showHealth, showTabs } from "./header.js";
import { HistoryView } from "./history.js";
import { KeysView } from "./keys.js";
import { NamespacePicker, firstNamespace } from "./namespaces.js";
import { showPending } from "./pending.js";
import { Poller } from "./poller.js";
import { Review } from "./review.js";
import { RulesView, rulesQuery } from "./rules.js";
import { paint, veilOthers } from "./scope.js";
import { Session } from "./session.js";
import { startShortcuts } from "./shortcuts.js";
import { startTheme } from "./theme.js";

/** Polls the node and shows what the address names. */
class Console {
  #poller = new Poller({
    poll: (outdated) => this.#poll(outdated),
    slow: () => showHealth("critical", "Waiting for this node…"),
    failed: (error) => this.#fail(error),
  });
  #refresh = () => this.#poller.request();
  #session = new Session();
  #picker = new NamespacePicker();
  #review = new Review(this.#refresh);
  /** @type {Record<string, View>} */
  #views = {
    rules: new RulesView(this.#review), keys: new KeysView(this.#refresh), fleet: new FleetView(),
    editor: new EditorView(this.#review, this.#refresh), history: new HistoryView(this.#review),
  };

  start() {
    followAddress(() => this.#route());
    this.#route();
  }

  #route() {
    const now = address();
    veilOthers();
    showTabs();
    this.#picker.follow();
    for (const [name, view] of Object.entries(this.#views)) {
      part(`view-${name}`).hidden = name !== now.view;
      view.follow?.(now);
    }
    this.#refresh();
  }

  /** @param {() => boolean} outdated */
  async #poll(outdated) {
    const now = address();
    /** @type {Status} */
    const status = await get("v1/status");
    this.#session.show(status.caller);
    this.#picker.show(status);
    if (outdated()) return;
    if (now.namespace === "") return amend({ namespace: firstNamespace(status) });

    /** @type {Overview} */
    const overview = await get("v1/fleet", { namespace: now.namespace, ...(now.view === "rules" ? rulesQuery(now) : { limit: 1 }) });
    if (outdated()) return;
    const here = status.namespaces.find(({ name }) => name === now.namespace) ?? { name: now.namespace, revision: 0, pending: [] };
    /** @type {Scene} */
    const scene = { address: now, status, here, overview, mayChange: status.caller.role !== "viewer" };
    this.#review.scene = scene;
    await paint(part("pending"), scene, () => showPending(scene, this.#review));
    await paint(part("alerts"), scene, () => showAlerts(scene));
    await paint(part(`view-${now.view}`), scene, () => this.#views[now.view]?.show(scene));
    showCluster(scene);
    fill(part("failure"));
    document.body.classList.remove("outdated");
  }

  /** @param {unknown} error */
  #fail(error) {
    const status = error instanceof ApiError ? error.status : 0;
    const denied = status === 401 || status === 403;
    if (status === 401) this.#session.refused();
    document.body.classList.add("outdated");
    showHealth("critical", denied ? "No access" : "Not updating");
    fill(part("alerts"));
    const advice = status === 400 ? "" : " Trying again; any other node serves this console too.";
    fill(part("failure"), denied
      ? notice("critical", "No access", messageOf(error), button("link end", "Enter a token", () => this.#session.ask()))
      : notice("critical", "Not updating", messageOf(error) + advice));
  }
}

startTheme();
startShortcuts();
new Console().start();
