// The shapes of the node's answers. Those of /v1/fleet are protobuf's JSON, in
// which 64-bit integers are strings.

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
 * @property {{key: string, offered: number, refused: number}[]} top_keys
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
 * @property {{kind: string, severity: string, rule: string, summary: string}[]} alerts
 * @property {Rates} total
 * @property {Rule[]} rules
 * @property {number} rule_count
 * @property {number} matched
 * @property {Client[]} clients
 * @property {{name: string, resource: string, closed: number, open: number, half_open: number}[]} breakers
 */

/** @typedef {{rule: Rule, minute: Series, history: Series, clients: Client[]}} Detail */

/**
 * @typedef {object} Status
 * @property {string} id
 * @property {boolean} stale
 * @property {{id: string, address: string, voter: boolean, leader: boolean, healthy: boolean}[]} members
 * @property {{name: string, revision: number, revert_at?: string, override_until?: string}[]} namespaces
 */

/** @typedef {{revision: number, time: string, author: string, reason: string, action: string, rule_count: number}} Revision */

/**
 * @typedef {object} Difference
 * @property {string} kind
 * @property {string} name
 * @property {"added" | "removed" | "changed"} change
 * @property {{field: string, old: string, new: string}[]} fields
 * @property {boolean} afresh
 */

/**
 * @typedef {object} Result
 * @property {number} revision
 * @property {boolean} unchanged
 * @property {Difference[]} differences
 * @property {string[]} lagging
 * @property {boolean} revert_cancelled
 */

/** @typedef {{line?: number, column?: number, field?: string, message: string}} Problem */

/**
 * A request that changes rules, short of its options.
 * @typedef {object} Change
 * @property {string} method
 * @property {string} path
 * @property {string} namespace
 * @property {number} base The revision that the user was looking at.
 * @property {Record<string, string | number>} [query]
 * @property {string} [body]
 */

/**
 * @typedef {object} View
 * @property {(overview: Overview, status: Status) => void | Promise<void>} show
 */

export {};
