// What a review shows: a dry run of the change against the current rules, and
// what others have changed since the user looked.

/** @import {Change, Difference, History, Result, Revision, Seen} from "./types.js" */
import { get, send } from "./api.js";
import { describeDifferences } from "./differences.js";
import { el } from "./dom.js";
import { counted } from "./format.js";
import { stamp } from "./scope.js";

const shownRevisions = 5;

/**
 * @typedef {object} Preview
 * @property {Seen} current The revision that the change would replace.
 * @property {boolean} idle The rules are already as the change asks.
 * @property {(HTMLElement | false)[]} mine
 * @property {(HTMLElement | false)[]} theirs Empty if nobody has changed the rules.
 */

/**
 * @param {string} namespace
 * @param {Change} change
 * @param {Seen} seen The revision that the user was looking at.
 * @returns {Promise<Preview>}
 */
export async function preview(namespace, change, seen) {
  /** @type {History} */
  const { revisions } = await get("v1/history", { namespace });
  const current = revisions[0] ?? { revision: 0, rule_count: 0 };
  const result = await send(namespace, change, { dry_run: true });
  return {
    current,
    // Giving the same rules again would keep a timed change, which has a button of its own.
    idle: result.unchanged || (result.differences.length === 0 && result.revert_cancelled),
    mine: describeResult(result, current.rule_count),
    theirs: stamp(current) === stamp(seen) ? [] : await describeSince(namespace, seen, revisions),
  };
}

/**
 * @param {Result} result
 * @param {number} ruleCount
 */
function describeResult({ differences, cancelled, warnings = [] }, ruleCount) {
  const removesAll = ruleCount > 0 && differences.length === ruleCount && differences.every(({ change }) => change === "removed");
  return [
    removesAll && el("p", "bad", "This leaves the namespace with no rules, so everything is admitted."),
    cancelled.length > 0 && el("p", "bad", `Unless it is timed too, this cancels the pending revert of ${cancelled.join(", ")}.`),
    ...warnings.map((warning) => el("p", "warn", warning)),
    ...describeDifferences(differences),
  ];
}

/**
 * @param {string} namespace
 * @param {Seen} seen
 * @param {Revision[]} revisions Newest first.
 */
async function describeSince(namespace, seen, revisions) {
  const newer = seen.revision === 0 ? revisions.length : revisions.findIndex((revision) => stamp(revision) === stamp(seen));
  if (newer < 0) return [el("p", "", `Revision ${seen.revision}, which you began from, is no longer in the history. A backup may have been restored.`)];
  /** @type {{differences: Difference[]} | false} */
  const diff = (seen.revision > 0 || newer === 1) && await get("v1/diff", { namespace, from: seen.revision, to: revisions[0]?.revision ?? 0 });
  return [
    ...revisions.slice(0, Math.min(newer, shownRevisions)).map(({ revision, author, reason, action }) =>
      el("p", "", el("b", "", `Revision ${revision}`), `${author && ` by ${author}`}: ${reason || action}`)),
    newer > shownRevisions && el("p", "muted", `And ${counted(newer - shownRevisions, "earlier revision")}.`),
    ...(diff ? describeDifferences(diff.differences) : []),
  ];
}
