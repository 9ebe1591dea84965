//go:build unix

// Package faultrig runs nodes and clients as real processes, and does them
// harm: signals, partitions and delay. The fault run and the end-to-end tests
// are scripts over it.
package faultrig

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"path/filepath"
	"time"
)

// Patience is how long a rig waits for something that is bound to happen.
const Patience = 45 * time.Second

// Script is what a rig needs of a test or a scenario; *testing.T is one. A rig
// reports every failure through Fatalf, which does not return.
type Script interface {
	Context() context.Context
	Cleanup(func())
	Fatalf(format string, args ...any)
	Helper()
}

// Rig owns the processes of one script, and ends them in its cleanup. Only the
// script's goroutine may use it.
type Rig struct {
	Script
	bin, dir string
	loopback string
	taken    map[string]bool // addresses
	names    int
	network  *network // nil until Isolate
	http     *http.Client
}

// New returns a rig that runs the programs that Build put in bin, and keeps
// data directories and logs in dir.
func New(s Script, bin, dir string) *Rig {
	r := &Rig{Script: s, bin: bin, dir: dir, taken: map[string]bool{}}
	// With an address of its own, no other program takes the port of a node that is down.
	r.loopback = fmt.Sprintf("127.%d.%d.%d", 1+rand.IntN(254), rand.IntN(256), 1+rand.IntN(254))
	if l, err := net.Listen("tcp", r.loopback+":0"); err == nil {
		_ = l.Close()
	} else {
		r.loopback = "127.0.0.1" // all that macOS has
	}
	r.http = &http.Client{Transport: &http.Transport{DialContext: r.dial}}
	s.Cleanup(r.http.CloseIdleConnections)
	return r
}

func (r *Rig) dial(ctx context.Context, _, address string) (net.Conn, error) {
	if r.network != nil {
		return r.network.dial(ctx, address)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

// Must ends the script if err is not nil.
func (r *Rig) Must(err error) {
	r.Helper()
	if err != nil {
		r.Fatalf("%v", err)
	}
}

// Path returns the path of a file in the rig's directory.
func (r *Rig) Path(name string) string { return filepath.Join(r.dir, name) }

func (r *Rig) name(kind string) string {
	r.names++
	return fmt.Sprintf("%s-%d", kind, r.names)
}

// FreeAddress returns a loopback address that nothing listens on.
func (r *Rig) FreeAddress() string {
	for {
		l, err := net.Listen("tcp", r.loopback+":0")
		r.Must(err)
		r.Must(l.Close())
		if address := l.Addr().String(); !r.taken[address] {
			r.taken[address] = true
			return address
		}
	}
}

// Sleep lets time pass, and ends the script if its context ends.
func (r *Rig) Sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-r.Context().Done():
		r.Fatalf("%v", context.Cause(r.Context()))
	}
}

// Await polls until done is true, and ends the script after Patience.
func (r *Rig) Await(what string, done func() bool) {
	r.Helper()
	for deadline := time.Now().Add(Patience); !done(); r.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("waited %v for %s", Patience, what)
		}
	}
}
