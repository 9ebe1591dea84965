// The shapes of the node's answers. Those of /v1/fleet are protobuf's JSON, in
// which 64-bit integers are strings.

/** @import {Address} from "./address.js" */

/**
 * @typedef {object} Rates
 * @property {number} offered
 * @property {number} admitted
 * @property {number} refused
 * @property {number} queued
 * @property {number} shadow_refused
 * @property {number} fallback
 * @property {number} response_ms
 */

/**
 * @typedef {object} Series
 * @property {string} end_ms
 * @property {number} step_ms
 * @property {number[]} admitted
 * @property {number[]} refused
 * @property {number[]} limit_rate -1 where the rule had no fleet-wide limit
 */

/** @typedef {{key: string, offered: number, refused: number}} KeyRates */

/**
 * @typedef {object} Rule
 * @property {string} name
 * @property {string} resource
 * @property {string} pattern
 * @property {string} limit
 * @property {string} mode
 * @property {string} scope
 * @property {string[]} per
 * @property {boolean} per_node
 * @property {boolean} shadow
 * @property {boolean} disabled
 * @property {Rates} rates
 * @property {KeyRates[]} top_keys
 * @property {KeyRates[]} top_refused
 * @property {string} keys
 * @property {boolean} idle
 * @property {boolean} label_missing
 * @property {Series} [trend]
 */

/**
 * @typedef {object} Client
 * @property {string} id
 * @property {string} name
 * @property {string} node
 * @property {boolean} door
 * @property {string} revision
 * @property {boolean} lagging
 * @property {boolean} fallback
 * @property {string} fallback_reason
 * @property {string} stand_in
 * @property {string} override_left_ms
 * @property {number} share
 * @property {number} offered
 * @property {number} refused
 */

/**
 * @typedef {object} Overview
 * @property {string} namespace
 * @property {string} revision
 * @property {string} leader
 * @property {string[]} stand_ins
 * @property {{kind: string, severity: string, rule: string, summary: string}[]} alerts
 * @property {Rates} total
 * @property {Rule[]} rules
 * @property {number} rule_count
 * @property {number} matched
 * @property {Client[]} clients
 * @property {{name: string, resource: string, closed: number, open: number, half_open: number}[]} breakers
 * @property {Named[]} uncovered
 * @property {Named[]} unknown_namespaces
 */

/** @typedef {{name: string, rate: number}} Named */

/** @typedef {{rule: Rule, minute: Series, history: Series, clients: Client[]}} Detail */

/**
 * @typedef {object} Status
 * @property {string} id
 * @property {boolean} stale
 * @property {{id: string, address: string, voter: boolean, leader: boolean, healthy: boolean}[]} members
 * @property {Namespace[]} namespaces
 * @property {Caller} caller
 */

/** @typedef {{name: string, role: string, namespaces: string[]}} Caller */

/**
 * One revision. Revision 0, before the first, has no time.
 * @typedef {{revision: number, time?: string}} Seen
 */

/** @typedef {Seen & {name: string, pending: Pending[], override_until?: string}} Namespace */

/** @typedef {{revision: number, revert_at: string, author: string, reason: string, names: string[], name_count: number}} Pending */

/**
 * A rule as a file writes it. These are the fields that the console looks into.
 * @typedef {object} Definition
 * @property {string} [name]
 * @property {string} [description]
 * @property {string} [scope]
 * @property {string[]} [per]
 * @property {string} [unit]
 * @property {string} [ban]
 * @property {boolean} [disabled]
 * @property {boolean} [shadow]
 * @property {object} [match]
 * @property {object} [except]
 * @property {object} [overrides]
 * @property {{label: string, limits: object}} [tiers]
 */

/** @typedef {Seen & {namespace: string, yaml: string, set: {rules: Definition[]}, resolved: {rules: Definition[]}}} RuleFile */

/**
 * @typedef {object} Usage
 * @property {string} rule
 * @property {string} key
 * @property {number} limit
 * @property {string} [window] A concurrency rule has none.
 * @property {number} used
 * @property {number} remaining
 * @property {string} [resets_at]
 * @property {string} [blocked_until]
 */

/** @typedef {{keys: Usage[], total: number}} KeyPage */

/** @typedef {{revision: number, time: string, author: string, reason: string, action: string, rule_count: number, revert_at?: string}} Revision */

/** @typedef {{namespace: string, revisions: Revision[], stale: boolean}} History */

/**
 * @typedef {object} Difference
 * @property {string} kind
 * @property {string} name
 * @property {"added" | "removed" | "changed"} change
 * @property {{field: string, old: string, new: string}[]} fields
 * @property {boolean} afresh
 * @property {string} [loss]
 */

/**
 * @typedef {object} Result
 * @property {string} namespace
 * @property {number} revision
 * @property {boolean} unchanged
 * @property {Difference[]} differences
 * @property {string[]} lagging
 * @property {boolean} revert_cancelled
 * @property {string[]} cancelled
 * @property {boolean} repeated
 * @property {string[]} [warnings]
 */

/** @typedef {{line?: number, column?: number, field?: string, message: string}} Problem */

/**
 * A request that changes rules, short of its namespace and options.
 * @typedef {object} Change
 * @property {string} title
 * @property {string} [note]
 * @property {string} method
 * @property {string} path
 * @property {Record<string, string | number>} [query]
 * @property {string} [body]
 */

/**
 * What one poll found for one address.
 * @typedef {object} Scene
 * @property {Address} address
 * @property {Status} status
 * @property {Namespace} here The namespace that the address names.
 * @property {Overview} overview
 * @property {boolean} mayChange
 */

/**
 * @typedef {object} View
 * @property {(now: Address) => void} [follow] Sets its fields from a new address, before the node has answered.
 * @property {(scene: Scene) => void | Promise<void>} show
 */

export {};
