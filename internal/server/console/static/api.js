/** @import {Change, Problem, Result} from "./types.js" */

const tokenKey = "sluice.token";
const readTimeout = 8000;
const changeTimeout = 30_000;

/** A refusal by the node, or with status 0, no answer. */
export class ApiError extends Error {
  /**
   * @param {number} status
   * @param {string} message
   * @param {Problem[]} problems
   */
  constructor(status, message, problems = []) {
    super(message);
    this.status = status;
    this.problems = problems;
  }
}

export function token() {
  return sessionStorage.getItem(tokenKey) ?? "";
}

/** @param {string} value */
export function setToken(value) {
  sessionStorage.setItem(tokenKey, value);
}

/**
 * @template T
 * @param {string} method
 * @param {string} path Relative to the page, which a proxy may serve under a prefix.
 * @param {Record<string, string | number | boolean>} query Empty values are left out.
 * @param {string} [body]
 * @returns {Promise<T>}
 */
async function call(method, path, query, body) {
  const search = new URLSearchParams(Object.entries(query).filter(([, v]) => v !== "").map(([k, v]) => [k, String(v)]));
  const reading = method === "GET";
  let response;
  try {
    response = await fetch(`${path}?${search}`, {
      method, body, cache: "no-store",
      headers: token() ? { Authorization: `Bearer ${token()}` } : {},
      signal: AbortSignal.timeout(reading ? readTimeout : changeTimeout),
    });
  } catch {
    const doubt = reading || query["dry_run"] ? "" : " The change may have been made: see the history.";
    throw new ApiError(0, `The node at ${location.host} does not answer.${doubt}`);
  }
  if (response.ok) return response.json();
  /** @type {{error?: string, problems?: Problem[]}} */
  const refusal = await response.json().catch(() => ({}));
  throw new ApiError(response.status, refusal.error ?? `The node answered ${response.status} ${response.statusText}.`, refusal.problems);
}

/**
 * @template T
 * @param {string} path
 * @param {Record<string, string | number | boolean>} query
 * @returns {Promise<T>}
 */
export function get(path, query = {}) {
  return call("GET", path, query);
}

/**
 * Makes the change only if its base is still the current revision.
 * @param {Change} change
 * @param {Record<string, string | boolean>} options
 * @returns {Promise<Result>}
 */
export function send(change, options) {
  return call(change.method, change.path, { ...change.query, ...options, namespace: change.namespace, if_revision: change.base }, change.body);
}
