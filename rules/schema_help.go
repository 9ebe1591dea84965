package rules

// fieldHelp returns what an editor shows for each field of a record.
func fieldHelp(r record) map[string]string {
	const (
		name     = "Identifies the entry in decisions, metrics and edits. By default it is derived from what the entry selects."
		resource = "The exact name of the resource."
		pattern  = "An RE2 expression that must match a resource's whole name."
	)
	switch r.(type) {
	case *Tiers:
		return map[string]string{
			"label":  "The label whose value names a request's tier.",
			"limits": "A limit for each tier, in the window of the rule's own.",
		}
	case *Breaker:
		return map[string]string{
			"name": name, "resource": resource, "pattern": pattern,
			"default":       "Gives a breaker to each resource that no other breaker selects.",
			"strategy":      "What is compared with the threshold.",
			"threshold":     "It opens above this ratio, from 0 to 1, or count.",
			"slow_call":     "A call that takes longer is slow.",
			"window":        "The time over which calls are counted. Default 10s.",
			"buckets":       "Steps in which the window slides. Default 1.",
			"min_requests":  "It stays closed while the window has fewer calls. Default 5.",
			"open_for":      "The time before the first probe. Default 10s.",
			"probes":        "The good probes that close it. Default 1.",
			"probe_timeout": "A probe that has run this long makes way for another.",
		}
	case *System:
		return map[string]string{
			"max_rate":          "The most inbound tokens a second.",
			"max_concurrency":   "The most inbound calls in progress.",
			"max_response_time": "The highest mean response time over the last second.",
			"max_load":          "The highest one-minute load average.",
			"max_cpu":           "The highest CPU use, from 0 to 1.",
		}
	case *Access:
		return map[string]string{
			"name": name, "resource": resource, "pattern": pattern,
			"label":      "The label whose value is looked up. Default origin.",
			"allow":      "The only values, address ranges or patterns that are admitted.",
			"deny":       "The values, address ranges or patterns that are refused.",
			"if_missing": "What happens to a request without the label. By default an allow list refuses it, and a deny list skips it.",
		}
	}
	return map[string]string{
		"name": name, "resource": resource, "pattern": pattern,
		"description":     "A note for people.",
		"match":           "Only requests whose labels each have one of these values, address ranges or patterns.",
		"except":          "Not the requests with any of these values, address ranges or patterns.",
		"related":         "Counts the requests of this other resource, and not its own.",
		"per":             "Labels whose values each get a budget.",
		"if_missing":      "Requests without a per label share one budget (the default), or skip the rule.",
		"ignore_case":     "Keys that differ only in letter case share a budget.",
		"ipv6_prefix":     "IPv6 addresses with this many first bits in common share a budget. Default 64.",
		"max_keys":        "The most budgets that are kept by their key. Default 1,000,000.",
		"unit":            "Counts the request's cost of this name, and not its count.",
		"limit":           "A rate such as 100/s, 5/15m or 10000/month, or a number of calls in mode concurrency.",
		"tiers":           "Other limits, chosen by a label such as the plan.",
		"overrides":       "Other limits for single keys or address ranges.",
		"timezone":        "The zone at whose midnight a day, week, month or year ends. Default UTC.",
		"timezone_label":  "The label that gives a key's time zone.",
		"ban":             "A key that the rule refuses is refused for this long.",
		"mode":            "The algorithm. By default, a window that slides in buckets.",
		"buckets":         "Steps in which the window slides. Default 50, or 10 with per.",
		"sentinel_window": "Judges as Sentinel's token server does.",
		"max_wait":        "The longest a request may queue. Default 500ms.",
		"warm_up":         "The time from cold to the full limit. Default 10s.",
		"cold_factor":     "The cold rate is the limit divided by this. Default 3.",
		"burst":           "The capacity of a token bucket, or the excess that a leaky bucket holds.",
		"delay":           "The part of a leaky bucket's burst that does not wait.",
		"nodelay":         "None of a leaky bucket's burst waits.",
		"scope":           "One budget for the fleet (cluster, the default), or one for each process (local).",
		"per_node":        "Multiplies the limit by the number of clients.",
		"fallback":        "What decides while the leader is away. Default share.",
		"strict":          "No token is used before it is committed.",
		"flow_id":         "The number by which Sentinel's Java clients ask for this rule.",
		"replaces":        "The rules that a call from Envoy skips if it meets this one.",
		"quota_mode":      "One of several quotas, of which a call from Envoy needs only one to have room.",
		"shadow":          "Counts what the rule would refuse, and admits it.",
		"disabled":        "Keeps the rule in the file without applying it.",
	}
}
