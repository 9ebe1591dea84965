package rules

// A field ties a name in a file to the Go field that holds its value. Reading,
// writing and comparing all work from these lists, in this order.
type field struct {
	name  string
	value any // a pointer
}

// A record is an entry of a set, or its System.
type record interface{ fields() []field }

// required marks a field that a file must give, because its zero means something.
type required struct{ value any }

func (r *Rule) fields() []field {
	return []field{
		{"name", &r.Name},
		{"description", &r.Description},
		{"resource", &r.Resource},
		{"pattern", &r.Pattern},
		{"match", r.match()},
		{"except", r.except()},
		{"related", &r.Related},
		{"per", &r.Per},
		{"if_missing", (*word)(&r.IfMissing)},
		{"ignore_case", &r.IgnoreCase},
		{"ipv6_prefix", &r.IPv6Prefix},
		{"max_keys", &r.MaxKeys},
		{"unit", &r.Unit},
		{"limit", required{&r.Limit}},
		{"tiers", &r.Tiers},
		{"overrides", &r.Overrides},
		{"timezone", &r.Timezone},
		{"timezone_label", &r.TimezoneLabel},
		{"ban", &r.Ban},
		{"mode", (*word)(&r.Mode)},
		{"buckets", &r.Buckets},
		{"sentinel_window", &r.SentinelWindow},
		{"max_wait", &r.MaxWait},
		{"warm_up", &r.WarmUp},
		{"cold_factor", &r.ColdFactor},
		{"burst", &r.Burst},
		{"delay", &r.Delay},
		{"nodelay", &r.NoDelay},
		{"scope", (*word)(&r.Scope)},
		{"per_node", &r.PerNode},
		{"fallback", &r.Fallback},
		{"strict", &r.Strict},
		{"flow_id", &r.FlowID},
		{"replaces", &r.Replaces},
		{"quota_mode", &r.QuotaMode},
		{"shadow", &r.Shadow},
		{"disabled", &r.Disabled},
	}
}

func (t *Tiers) fields() []field {
	return []field{
		{"label", required{&t.Label}},
		{"limits", required{&t.Limits}},
	}
}

func (b *Breaker) fields() []field {
	return []field{
		{"name", &b.Name},
		{"resource", &b.Resource},
		{"pattern", &b.Pattern},
		{"default", &b.Default},
		{"strategy", (*word)(&b.Strategy)},
		{"threshold", required{&b.Threshold}},
		{"slow_call", &b.SlowCall},
		{"window", &b.Window},
		{"buckets", &b.Buckets},
		{"min_requests", &b.MinRequests},
		{"open_for", &b.OpenFor},
		{"probes", &b.Probes},
		{"probe_timeout", &b.ProbeTimeout},
	}
}

func (s *System) fields() []field {
	return []field{
		{"max_rate", &s.MaxRate},
		{"max_concurrency", &s.MaxConcurrency},
		{"max_response_time", &s.MaxResponseTime},
		{"max_load", &s.MaxLoad},
		{"max_cpu", &s.MaxCPU},
	}
}

func (a *Access) fields() []field {
	return []field{
		{"name", &a.Name},
		{"resource", &a.Resource},
		{"pattern", &a.Pattern},
		{"label", &a.Label},
		{"allow", choices{&a.Allow, &a.AllowPatterns}},
		{"deny", choices{&a.Deny, &a.DenyPatterns}},
		{"if_missing", (*word)(&a.IfMissing)},
	}
}

// A word is one of a fixed set of values, which a file may write in any case.
type word string
