/** @import {Pending, Scene} from "./types.js" */
/** @import {Review} from "./review.js" */
import { keep, revert } from "./changes.js";
import { button, el, fill, link, part } from "./dom.js";
import { dateAndTime, fromNow } from "./format.js";

const shownNames = 3;

/**
 * Shows the timed changes that are still to be undone.
 * @param {Scene} scene
 * @param {Review} review
 */
export function showPending({ here }, review) {
  fill(part("pending"), ...here.pending.map((pending, i) => el("div", "notice info",
    el("strong", "", "Timed change"),
    describe(pending, here.pending.slice(i + 1)),
    el("span", "buttons end admin",
      button("", "Revert now", () => review.offer(revert(pending.revision)), `Revert revision ${pending.revision} now`),
      button("", "Keep", () => review.offer(keep(pending.revision)), `Keep revision ${pending.revision}`)))));
}

/**
 * @param {Pending} pending
 * @param {Pending[]} later Those that fall due after it.
 */
function describe({ revision, revert_at, names, name_count, author, reason }, later) {
  const outlasting = later.findLast((other) => other.names.some((name) => names.includes(name)));
  const shown = names.slice(0, shownNames);
  const when = el("span", "", new Date(revert_at) > new Date() ? fromNow(revert_at) : "as soon as a leader can");
  when.title = dateAndTime(revert_at);
  return el("span", "",
    ...shown.flatMap((rule, i) => [i > 0 && ", ", link("link", rule, { view: "rules", rule })]),
    name_count > shown.length && ` and ${name_count - shown.length} more`,
    " will be reverted ", when,
    outlasting ? `, except what revision ${outlasting.revision} holds for longer. ` : ". ",
    el("span", "muted", `Revision ${revision}${author && ` by ${author}`}${reason && `: ${reason}`}`));
}
