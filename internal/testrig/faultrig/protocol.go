//go:build unix

package faultrig

import (
	"io"
	"strconv"
	"time"

	"github.com/sluice/sluice/flow"
)

// WorkerConfig is a worker's one argument, as JSON.
type WorkerConfig struct {
	Name            string
	Servers         []string // or the peers of an embedded node
	Listen, DataDir string   // if set, the worker embeds a node
	Namespace       string
	// Clients is how many token clients the worker has, if more than one. They
	// share nothing but the process, and make the calls of a load in turn.
	Clients   int
	Timeout   time.Duration
	CacheFile string
	CallsFile string
	// Released runs the worker that [BuildRelease] made.
	Released bool
}

// Load is a steady stream of calls. Each is made on time, whether or not
// earlier ones have returned.
type Load struct {
	// A later load with the same ID replaces this one, and goes on with the next client.
	ID       uint8
	Resource string
	Rate     float64 // calls per second
	Calls    int     // if not zero, the load ends after so many
	Count    int     // the tokens of each call
	Cost     int64   // if not zero, the true cost with which each admitted call is settled
	Keep     bool    // hold the concurrency slots until the worker ends
	// Keys, if not zero, is how many values of the label "user" take turns, from
	// FirstKey on. A turn is one call, or CallsPerKey.
	Keys, FirstKey, CallsPerKey uint32
	// Unrecorded leaves the calls out of the worker's log.
	Unrecorded bool
}

// User is the value of the label "user" for a key.
func User(key uint32) string { return "user-" + strconv.Itoa(int(key)) }

// Batch is a number of calls, which the first client makes one after another.
type Batch struct {
	Resource string
	Calls    int
	Keep     bool   // hold the concurrency slots until the worker ends
	User     string // the label, if not empty
}

// Sweep is one call for each of many keys, which the first client makes as fast as it can.
type Sweep struct {
	Resource       string
	Keys, FirstKey uint32
}

// WorkerStatus describes a worker.
type WorkerStatus struct {
	// ClusterStats are of the client that is furthest from having the newest rules from a leader.
	flow.ClusterStats
	InFlight   int64 // calls of loads that have not returned
	Goroutines int
	LiveHeap   uint64 // bytes, at the last collection
}

// Pipes joins a worker's standard input and output into a connection for net/rpc.
type Pipes struct {
	io.Reader
	io.WriteCloser
}
