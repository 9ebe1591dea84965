// The changes of rules that the screens offer, as requests for a review.

/** @import {Change} from "./types.js" */

/** @param {string} name */
const pathOf = (name) => `v1/rules/${encodeURIComponent(name)}`;

/** @type {(name: string, limit: string) => Change} */
export const setLimit = (name, limit) =>
  ({ title: "Change a limit", method: "PATCH", path: pathOf(name), body: JSON.stringify({ limit }) });

/** @type {(name: string, on: boolean) => Change} */
export const switchRule = (name, on) =>
  ({ title: `Switch a rule ${on ? "on" : "off"}`, method: "PATCH", path: pathOf(name), body: JSON.stringify({ disabled: !on }) });

/** @type {(name: string, fields: object) => Change} */
export const addRule = (name, fields) => ({ title: "Add a rule", method: "PUT", path: pathOf(name), body: JSON.stringify(fields) });

/** @type {(name: string) => Change} */
export const deleteRule = (name) => ({ title: "Delete a rule", method: "DELETE", path: pathOf(name) });

/** @type {(file: string) => Change} */
export const pushFile = (file) => ({ title: "Apply the rule file", method: "PUT", path: "v1/rules", body: file });

/** @type {(revision: number) => Change} */
export const rollBack = (revision) => ({ title: `Roll back to revision ${revision}`, method: "POST", path: "v1/rollback", query: { revision } });

/** @type {(revision: number) => Change} */
export const revert = (revision) => ({ title: `Revert revision ${revision}`, method: "POST", path: "v1/revert", query: { revision } });

/** @type {(revision: number) => Change} */
export const keep = (revision) => ({
  title: `Keep revision ${revision}`, method: "POST", path: "v1/keep", query: { revision },
  note: "The rules stay as they are: for good, or for the time that you choose below.",
});
