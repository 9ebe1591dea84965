package wire

// The versions of the protocol that a hello can name. A node refuses one that it
// does not know, so a stream is never taken for another kind.
const (
	// LeaderProtocol is a client's stream to the leader.
	LeaderProtocol = 1
	// StandInProtocol is a client's stream to a stand-in, or a stand-in's report.
	StandInProtocol = 2
)

// RulesFormat is the newest format of rules that this version's clients read.
const RulesFormat = 2

// Durations on the stream, and in the code on both sides of it, are nanoseconds.
const (
	Millisecond = 1e6
	Second      = 1e9

	// Heartbeat is how long a client lets its stream to the leader be silent.
	Heartbeat = 250 * Millisecond
	// Silence is how long the leader waits for a client before it takes the client
	// to be spending its shares. A heartbeat may be half its interval late.
	Silence = 600 * Millisecond
	// Comeback is how long a stand-in that returns during an outage is told what was
	// spent before it decides again. Every client has found it by then.
	Comeback = Second

	// LeaseLife is the longest that a client may use a lease.
	LeaseLife = 50 * Millisecond
	// LeaseSpan is the traffic that a client wants a lease to cover.
	LeaseSpan = 30 * Millisecond
)

const (
	// SmallestLeased is the limit below which a twentieth, the most that is ever
	// leased, is not a whole token.
	SmallestLeased = 20
	// SmallFleet is the number of clients up to which a change of shares is sent and
	// confirmed at once. In a larger fleet it waits for the next heartbeat, or each
	// client that starts would cause a message to all.
	SmallFleet = 64
	// EntriesPerMessage splits a long replay, so that calls are answered in between.
	EntriesPerMessage = 1024
)

// Portion is the whole tokens of a total that go to the clients whose shares,
// laid end to end, reach from one fraction to another. The portions of all
// clients add up to the total.
func Portion(total, from, to float64) int64 {
	const slack = 1e-9
	return int64(min(to, 1)*total+slack) - int64(min(from, 1)*total+slack)
}

// Add appends an empty message to a list and returns it. It uses again the
// messages that the list held before it was cut short.
func Add[M any](list *[]*M) *M {
	n := len(*list)
	if n == cap(*list) {
		*list = append(*list, nil)
	}
	*list = (*list)[:n+1]
	m := (*list)[n]
	if m == nil {
		m = new(M)
		(*list)[n] = m
	}
	var empty M
	*m = empty
	return m
}
