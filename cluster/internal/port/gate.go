package port

import (
	"container/list"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

type class int

const (
	stranger class = iota
	client
	member
	classes
)

func (c class) String() string {
	return [classes]string{"connections with no credential", "connections of clients", "connections of nodes"}[c]
}

// gate is a listener that knows every connection it has accepted.
type gate struct {
	net.Listener
	room      [classes]int
	maxWeight int
	full      func(what string, limit int)

	mu     sync.Mutex
	open   [classes]list.List // of *gated; the stranger that has been silent longest is first
	weight int                // of all strangers
	closed bool
}

func newGate(l net.Listener, limits Limits, full func(string, int)) *gate {
	return &gate{Listener: l, room: [classes]int{limits.Strangers, limits.Clients, limits.Members}, maxWeight: limits.StrangerBytes, full: full}
}

func (g *gate) Accept() (net.Conn, error) {
	for {
		raw, err := g.Listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return nil, err
		}
		if err == nil {
			return g.enter(raw)
		}
		// Out of file descriptors, most likely. cmux would spin on that, or give up.
		time.Sleep(20 * time.Millisecond)
	}
}

func (g *gate) enter(raw net.Conn) (net.Conn, error) {
	g.mu.Lock()
	if g.closed {
		g.mu.Unlock()
		_ = raw.Close()
		return nil, net.ErrClosed
	}
	c := &gated{Conn: raw, gate: g}
	c.place = g.open[stranger].PushBack(c)
	var oldest *gated
	if g.open[stranger].Len() > g.room[stranger] {
		oldest = g.open[stranger].Front().Value.(*gated)
		oldest.leaveLocked()
	}
	g.mu.Unlock()
	if oldest != nil {
		g.full(stranger.String(), g.room[stranger])
		_ = oldest.Close()
	}
	return c, nil
}

func (g *gate) Close() error {
	err := g.Listener.Close()
	var all []*gated
	g.mu.Lock()
	g.closed = true
	for i := range g.open {
		for e := g.open[i].Front(); e != nil; e = e.Next() {
			all = append(all, e.Value.(*gated))
		}
	}
	g.mu.Unlock()
	for _, c := range all {
		_ = c.Close()
	}
	return err
}

type gated struct {
	net.Conn
	gate  *gate
	known atomic.Bool // it is no longer a stranger's

	// Guarded by gate.mu.
	class  class
	place  *list.Element // nil once closed
	weight int           // the bytes that it has been charged as a stranger
	retire *time.Timer   // nil until it is heavy
}

// admit moves the connection to a class, or closes it if that class is full.
func (c *gated) admit(to class) bool {
	g := c.gate
	g.mu.Lock()
	open := c.place != nil
	fits := c.class == to || g.open[to].Len() < g.room[to]
	if open && fits && c.class != to {
		c.leaveLocked()
		c.class, c.place = to, g.open[to].PushBack(c)
		c.known.Store(true)
	}
	g.mu.Unlock()
	if open && !fits {
		g.full(to.String(), g.room[to])
		_ = c.Close()
	}
	return open && fits
}

// leaveLocked takes the connection out of its class.
func (c *gated) leaveLocked() {
	if c.place != nil {
		c.gate.open[c.class].Remove(c.place)
	}
	if c.retire != nil {
		c.retire.Stop()
	}
	c.gate.weight -= c.weight
	c.place, c.weight = nil, 0
}

func (c *gated) Close() error {
	c.gate.mu.Lock()
	c.leaveLocked()
	c.gate.mu.Unlock()
	return c.Conn.Close()
}
