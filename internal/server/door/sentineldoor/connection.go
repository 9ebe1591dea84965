package sentineldoor

import (
	"bufio"
	"context"
	"errors"
	"net"
	"sync"
	"time"
)

// patience is how long a request waits for the leader before fallback decides. A Java
// client gives up after 20 ms, and the rest of that is left for the network.
const patience = 12 * time.Millisecond

// writeTimeout ends a connection whose client has stopped reading.
const writeTimeout = 10 * time.Second

// connection is one client. One goroutine reads, one writes, and each request
// is decided on its own, so that none waits behind another's round trip.
type connection struct {
	server *Server
	conn   net.Conn
	// A request holds a place in inFlight until its answer has left answers,
	// which is as large. Sending an answer therefore never blocks.
	inFlight chan struct{}
	answers  chan response
	deciding sync.WaitGroup

	leave func() // undoes the last ping
}

func (s *Server) serveConnection(conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(s.closed, func() { _ = conn.Close() })()
	c := &connection{
		server:   s,
		conn:     conn,
		inFlight: make(chan struct{}, maxInFlight),
		answers:  make(chan response, maxInFlight),
		leave:    func() {},
	}
	var writer sync.WaitGroup
	writer.Go(c.write)
	c.read()
	c.deciding.Wait()
	c.leave()
	close(c.answers)
	writer.Wait()
}

func (c *connection) read() {
	reader := bufio.NewReader(c.conn)
	var buf [maxBody + 1]byte
	for {
		body, err := readFrame(reader, &buf)
		if err != nil {
			return
		}
		req, err := decode(body)
		if err != nil {
			// The answer has no room for a cause.
			c.server.warn("bad Sentinel frame", "from", c.conn.RemoteAddr(), "error", err)
		}
		if errors.Is(err, errNoHeader) {
			continue
		}
		c.inFlight <- struct{}{}
		switch {
		case err != nil && req.kind == kindPing:
			c.answers <- req.answer(statusFail)
		case err != nil:
			c.answers <- req.answer(statusBadRequest)
		case req.kind == kindPing:
			c.answers <- c.join(req)
		default:
			c.start(req)
		}
	}
}

func (c *connection) join(ping request) response {
	c.leave()
	var connected int
	connected, c.leave = c.server.node.Join(ping.namespace)
	out := ping.answer(statusOK)
	out.number = clamp(int64(connected))
	return out
}

func (c *connection) start(req request) {
	deadline := time.Now().Add(patience)
	c.server.deciding <- struct{}{}
	c.deciding.Go(func() {
		ctx, cancel := context.WithDeadline(context.Background(), deadline)
		defer cancel()
		c.answers <- decide(ctx, c.server.node, req)
		<-c.server.deciding
	})
}

// write sends all the answers that are ready in one write. It goes on taking
// answers after a failure, so that the reader is never left waiting for a place.
func (c *connection) write() {
	var frames []byte
	for answer := range c.answers {
		frames = answer.appendFrame(frames[:0])
		<-c.inFlight
		for range len(c.answers) {
			frames = (<-c.answers).appendFrame(frames)
			<-c.inFlight
		}
		_ = c.conn.SetWriteDeadline(time.Now().Add(writeTimeout)) // fails only where Write will
		if _, err := c.conn.Write(frames); err != nil {
			_ = c.conn.Close()
		}
	}
}
