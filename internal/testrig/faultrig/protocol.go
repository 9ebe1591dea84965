//go:build unix

package faultrig

import (
	"io"
	"time"

	"github.com/sluice/sluice/flow"
)

// WorkerConfig is a worker's one argument, as JSON.
type WorkerConfig struct {
	Name            string
	Servers         []string // or the peers of an embedded node
	Listen, DataDir string   // if set, the worker embeds a node
	Timeout         time.Duration
	CacheFile       string
	CallsFile       string
}

// Load is a steady stream of calls. Each is made on time, whether or not
// earlier ones have returned.
type Load struct {
	ID       uint8 // a later load with the same ID replaces this one
	Resource string
	Rate     float64 // calls per second
	// Keys, if not zero, is how many values of the label "user" take turns.
	Keys uint32
	// Unrecorded leaves the calls out of the worker's log.
	Unrecorded bool
}

// Batch is a number of calls, made one after another.
type Batch struct {
	Resource string
	Calls    int
	Keep     bool // hold the concurrency slots until the worker ends
}

// WorkerStatus describes a worker.
type WorkerStatus struct {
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
