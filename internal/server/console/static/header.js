/** @import {Scene} from "./types.js" */
import { address, href, viewNames } from "./address.js";
import { fill, find, part } from "./dom.js";
import { readDraft } from "./drafts.js";

export function showTabs() {
  const now = address();
  for (const view of viewNames) {
    const tab = find(`tab-${view}`, HTMLAnchorElement);
    tab.href = href({ view });
    tab.ariaCurrent = view === now.view ? "page" : null;
  }
  part("draft-mark").hidden = !readDraft(now.namespace);
}

/** @param {Scene} scene */
export function showCluster({ overview, status, here }) {
  // Only a leader knows which members are healthy.
  const down = status.stale ? 0 : status.members.filter(({ healthy }) => !healthy).length;
  const alerts = overview.alerts.length;
  document.title = `${alerts > 0 ? `(${alerts}) ` : ""}${here.name} · Sluice`;
  const revision = `Revision ${here.revision}`;
  if (!overview.leader) showHealth("critical", `${revision} · no leader`);
  else if (down > 0) showHealth("warning", `${revision} · ${down} of ${status.members.length} nodes down`);
  else showHealth("good", `${revision} · leader ${overview.leader}`);
  // What sticks below the header needs its height, which pending reverts add to.
  document.documentElement.style.setProperty("--top", `${part("top").offsetHeight}px`);
}

/**
 * @param {string} tone
 * @param {string} text
 */
export function showHealth(tone, text) {
  Object.assign(part("health"), { className: `health ${tone}`, title: text });
  fill(part("health"), text);
}
