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

  /** The message without a line and column, for a form whose JSON the user never saw. */
  get inWords() {
    return this.problems[0]?.message ?? this.message;
  }
}

export function token() {
  return sessionStorage.getItem(tokenKey) ?? "";
}

/** @param {string} value */
export function setToken(value) {
  if (value) sessionStorage.setItem(tokenKey, value);
  else sessionStorage.removeItem(tokenKey);
}

/** Makes a change safe to send again after a lost answer. */
export function newRequestId() {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

/**
 * Says what to do about a change that failed, if it may have been made all the same.
 * @param {unknown} error
 */
export function withAdvice(error) {
  const inDoubt = error instanceof ApiError && (error.status === 0 || error.status >= 500);
  return inDoubt ? new Error(`${error.message.replace(/\.?$/, ".")} The change may have been made. Apply again to find out: it is made only once.`) : error;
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
    if (response.ok) return await response.json();
  } catch {
    throw new ApiError(0, `The node at ${location.host} does not answer.`);
  }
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
 * @template T
 * @param {string} path
 * @param {Record<string, string | number | boolean>} query
 * @returns {Promise<T>}
 */
export function post(path, query) {
  return call("POST", path, query);
}

/**
 * Sends a change of rules. It may leave none, since its review warns of that.
 * @param {string} namespace
 * @param {Change} change
 * @param {Record<string, string | number | boolean>} options
 * @returns {Promise<Result>}
 */
export function send(namespace, change, options) {
  return call(change.method, change.path, { ...change.query, ...options, namespace, allow_empty: true }, change.body);
}
