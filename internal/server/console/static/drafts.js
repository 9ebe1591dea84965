// The editor's drafts, one for each namespace. They are in the tab's storage,
// which outlasts a reload and the browser's discarding of an idle tab.

/** @import {Seen} from "./types.js" */

/**
 * @typedef {object} Draft
 * @property {string} text
 * @property {Seen} seen The revision that it began from.
 */

const prefix = "sluice.draft.";

/**
 * Holds the drafts that are too large for the storage.
 * @type {Map<string, Draft>}
 */
const oversized = new Map();

/**
 * @param {string} namespace
 * @returns {Draft | undefined}
 */
export function readDraft(namespace) {
  return oversized.get(namespace) ?? JSON.parse(sessionStorage.getItem(prefix + namespace) ?? "null") ?? undefined;
}

/**
 * @param {string} namespace
 * @param {Draft} draft
 */
export function writeDraft(namespace, { text, seen: { revision, time } }) {
  const draft = { text, seen: { revision, time } };
  dropDraft(namespace);
  try {
    sessionStorage.setItem(prefix + namespace, JSON.stringify(draft));
  } catch {
    oversized.set(namespace, draft);
  }
}

/** @param {string} namespace */
export function dropDraft(namespace) {
  oversized.delete(namespace);
  sessionStorage.removeItem(prefix + namespace);
}

/**
 * Whether a reload would lose the draft.
 * @param {string} namespace
 */
export function isOversized(namespace) {
  return oversized.has(namespace);
}

function namespacesWithDrafts() {
  const stored = Object.keys(sessionStorage).filter((key) => key.startsWith(prefix));
  return [...oversized.keys(), ...stored.map((key) => key.slice(prefix.length))];
}

export function hasDrafts() {
  return namespacesWithDrafts().length > 0;
}

export function dropAllDrafts() {
  namespacesWithDrafts().forEach(dropDraft);
}
