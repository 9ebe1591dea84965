package port

import (
	"container/list"
	"errors"
	"net"
	"sync"
	"time"
)

type class int

const (
	unknown class = iota
	client
	member
	classes
)

func (c class) String() string { return [classes]string{"unidentified", "client", "member"}[c] }

// gate is a listener that knows every connection it has accepted.
type gate struct {
	net.Listener
	room [classes]int
	full func(class string, limit int)

	mu     sync.Mutex
	open   [classes]list.List // of *gated, oldest first
	closed bool
}

func newGate(l net.Listener, limits Limits, full func(string, int)) *gate {
	return &gate{Listener: l, room: [classes]int{limits.Unknown, limits.Clients, limits.Members}, full: full}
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
	c.place = g.open[unknown].PushBack(c)
	var oldest *gated
	if g.open[unknown].Len() > g.room[unknown] {
		oldest = g.open[unknown].Front().Value.(*gated)
	}
	g.mu.Unlock()
	if oldest != nil {
		g.full(unknown.String(), g.room[unknown])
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
	gate *gate

	// Guarded by gate.mu.
	class class
	place *list.Element // nil once closed
}

// admit moves the connection to a class, or closes it if that class is full.
func (c *gated) admit(to class) bool {
	g := c.gate
	g.mu.Lock()
	open := c.place != nil
	fits := c.class == to || g.open[to].Len() < g.room[to]
	if open && fits && c.class != to {
		g.open[c.class].Remove(c.place)
		c.class, c.place = to, g.open[to].PushBack(c)
	}
	g.mu.Unlock()
	if open && !fits {
		g.full(to.String(), g.room[to])
		_ = c.Close()
	}
	return open && fits
}

func (c *gated) Close() error {
	c.gate.mu.Lock()
	if c.place != nil {
		c.gate.open[c.class].Remove(c.place)
		c.place = nil
	}
	c.gate.mu.Unlock()
	return c.Conn.Close()
}
