// Package sim runs real ledgers, stand-ins and wallets on virtual time, over a model of the
// network and of Raft that crashes, pauses, partitions and delays as told. A run
// follows from its seed alone.
package sim

import (
	"container/heap"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/server/ledger"
	"github.com/sluice/sluice/rules"
)

// Defaults of the product, which the published bounds assume.
const (
	Timeout       = 50 * time.Millisecond
	Hold          = 5 * time.Second
	ExpectedNodes = 10

	namespace = "default"
	// origin is the Unix time at which a run begins: midnight, so that a fixed
	// window of an hour or a day does not turn over during it.
	origin = 1_800_057_600 * time.Second
)

// Config describes a world.
type Config struct {
	Seed  uint64
	Delay time.Duration // the longest one-way delay of a healthy network
	Drift float64       // the most that a clock runs fast or slow, as a fraction

	// StandIns lets clients reach the nodes that do not lead. Without it, a client
	// that has no leader has no node in reach.
	StandIns bool

	// The rest take a safeguard away, to show that the checks notice.
	NoHold   bool // the leader gives a silent client's shares away at once
	NoCarry  bool // clients' reports of what they spent are lost
	NoReplay bool // clients do not replay what a leader granted
	NoReport bool // stand-ins do not report
}

// World is a cluster, its clients, and what is due to happen to them.
type World struct {
	Config
	Rand    *rand.Rand
	Clients []*Client
	Calls   []*Call // in the order they were made
	// HandOvers counts the times that clients fell back or returned. Those within
	// 100 ms are one.
	HandOvers int
	handedAt  time.Duration
	// Moves are the instants at which a client fell back or returned.
	Moves []time.Duration

	now    time.Duration
	events events
	serial int
	lines  []string

	nodes      [voters]*node
	log        [][]byte // the committed entries
	lastLeader int      // its index
	revision   uint64
	sets       map[string]*ledger.RuleSet
	deposedAt  time.Duration
	leader     *leader   // the one that can commit; nil during an election
	terms      []*leader // all so far
}

// New returns a world that has a leader and the given rules.
func New(config Config, set *rules.Set) *World {
	w := &World{Config: config, Rand: rand.New(rand.NewPCG(config.Seed, 7410)), lastLeader: -1, sets: map[string]*ledger.RuleSet{}}
	for i := range voters {
		w.start(i)
	}
	w.Push(set)
	w.elect()
	return w
}

// Now is the time since the run began.
func (w *World) Now() time.Duration { return w.now }

// After schedules f.
func (w *World) After(d time.Duration, f func()) {
	w.serial++
	heap.Push(&w.events, event{w.now + max(d, 0), w.serial, f})
}

// Run lets time pass.
func (w *World) Run(d time.Duration) {
	end := w.now + d
	for len(w.events) > 0 && w.events[0].at <= end {
		e, _ := heap.Pop(&w.events).(event)
		w.now = e.at
		e.f()
	}
	w.now = end
}

// Between returns a random duration in a range.
func (w *World) Between(from, to time.Duration) time.Duration {
	return from + time.Duration(w.Rand.Int64N(int64(to-from)+1))
}

// Notef adds a line to the transcript.
func (w *World) Notef(format string, args ...any) {
	w.lines = append(w.lines, fmt.Sprintf("%7.3fs  ", w.now.Seconds())+fmt.Sprintf(format, args...))
}

// Transcript tells what happened, in order.
func (w *World) Transcript() string { return strings.Join(w.lines, "\n") }

// Push commits a revision of the rules.
func (w *World) Push(set *rules.Set) {
	json, err := set.MarshalJSON()
	must(err)
	w.revision++
	resolved, err := set.Resolved()
	must(err)
	parsed := ledger.NewRuleSet(w.revision, json, resolved)
	for _, n := range w.nodes {
		n.standIn.SetRules(namespace, parsed)
	}
	w.sets[namespace] = parsed
	w.Notef("revision %d: %s", w.revision, json)
	if l := w.leader; l != nil {
		l.do(func() { l.ledger.SetRules(l.clock(), namespace, parsed) })
	}
}

// must stops a run at an error that only a bug can cause.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

// process is something that has a clock, and can be paused or killed.
type process struct {
	world       *World
	skew        time.Duration
	drift       float64
	pausedUntil time.Duration
	backlog     []func()
	dead        bool
}

func (w *World) newProcess() process {
	return process{world: w, skew: w.Between(0, w.Delay*4), drift: (2*w.Rand.Float64() - 1) * w.Drift}
}

func (p *process) clock() int64 {
	return int64(origin + p.skew + p.world.now + time.Duration(float64(p.world.now)*p.drift))
}

// do runs f now, or when the process is next able to.
func (p *process) do(f func()) {
	switch {
	case p.dead:
	case p.paused():
		p.backlog = append(p.backlog, f)
	default:
		f()
	}
}

func (p *process) paused() bool { return p.world.now < p.pausedUntil || len(p.backlog) > 0 }

func (p *process) pause(d time.Duration) {
	p.pausedUntil = max(p.pausedUntil, p.world.now+d)
	p.world.After(d, func() {
		for p.world.now >= p.pausedUntil && len(p.backlog) > 0 && !p.dead {
			f := p.backlog[0]
			p.backlog = p.backlog[1:]
			f()
		}
	})
}

// after schedules f within the process.
func (p *process) after(d time.Duration, f func()) { p.world.After(d, func() { p.do(f) }) }

type event struct {
	at     time.Duration
	serial int
	f      func()
}

type events []event

func (e events) Len() int      { return len(e) }
func (e events) Swap(i, j int) { e[i], e[j] = e[j], e[i] }
func (e events) Less(i, j int) bool {
	return e[i].at < e[j].at || (e[i].at == e[j].at && e[i].serial < e[j].serial)
}

func (e *events) Push(x any) {
	added, _ := x.(event)
	*e = append(*e, added)
}

func (e *events) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}
