package flow

// Reason is why a request was refused. Later releases may add reasons.
type Reason uint8

// The reasons for a refusal.
const (
	ReasonNone        Reason = iota // the request was admitted
	ReasonLimit                     // a rule's budget is spent
	ReasonBreaker                   // a circuit breaker is open
	ReasonSystem                    // system protection found the process overloaded
	ReasonAccess                    // an allow or deny list
	ReasonUnavailable               // the leader is out of reach, and the rule's fallback is to block
	ReasonCancelled                 // the context ended
	ReasonDeadline                  // the queue is longer than the context's deadline allows
	ReasonInvalid                   // a count, cost or limit is out of range, or a rule or time zone does not exist
	ReasonTooLarge                  // the request can never fit in a rule's limit, so there is no time to retry at
	ReasonBlocked                   // the key is banned or blocked
	ReasonTogether                  // the request fitted, and another of the same TryAll did not
)

// String is the reason's name in lower case, such as "limit".
func (r Reason) String() string {
	return nameOf(uint8(r), "none", "limit", "breaker", "system", "access", "unavailable", "cancelled", "deadline", "invalid",
		"too-large", "blocked", "together")
}

// MarshalText writes the reason's name.
func (r Reason) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// Source is where a request was decided.
type Source uint8

// The sources of a decision.
const (
	// SourceLocal means that no cluster rule took part.
	SourceLocal Source = iota
	// SourceCluster means the leader, or a lease or refusal from it.
	SourceCluster
	// SourceFallback means another node or this process alone, because the leader
	// could not be reached or has not yet sent the rules.
	SourceFallback
)

// String is "local", "cluster" or "fallback".
func (s Source) String() string { return nameOf(uint8(s), "local", "cluster", "fallback") }

// MarshalText writes the source's name.
func (s Source) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

func nameOf(value uint8, names ...string) string {
	if int(value) < len(names) {
		return names[value]
	}
	return "unknown"
}
