//go:build unix

package faultrig

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// Proxy stands at a node's advertised address. It can delay gRPC and the
// token stream, while Raft passes untouched and the leader stays the leader.
type Proxy struct {
	target string
	delay  atomic.Int64
}

// Proxy puts a proxy in front of a node that has not started.
func (n *Node) Proxy() *Proxy {
	r := n.rig
	listener, err := net.Listen("tcp", n.Address)
	r.Must(err)
	n.Listen = r.FreeAddress()
	p := &Proxy{target: n.Listen}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { p.serve(ctx, conn) })
		}
	})
	r.Cleanup(func() {
		cancel()
		_ = listener.Close()
		running.Wait()
	})
	return p
}

// Delay holds back each of the node's answers to clients for d.
func (p *Proxy) Delay(d time.Duration) { p.delay.Store(int64(d)) }

func (p *Proxy) serve(ctx context.Context, caller net.Conn) {
	ctx, cancel := context.WithCancel(ctx)
	var copying sync.WaitGroup
	defer copying.Wait()
	defer cancel()
	context.AfterFunc(ctx, func() { _ = caller.Close() })
	in := bufio.NewReader(caller)
	first, err := in.Peek(3)
	fromClient := string(first) == "PRI" || string(first) == "GET" // HTTP/2's preface, or an Upgrade
	if err != nil {
		return
	}
	node, err := new(net.Dialer).DialContext(ctx, "tcp", p.target)
	if err != nil {
		return
	}
	context.AfterFunc(ctx, func() { _ = node.Close() })
	copying.Go(func() {
		_, _ = io.Copy(node, in)
		cancel()
	})
	if !fromClient {
		_, _ = io.Copy(caller, node)
		return
	}
	line := make(delayLine, 1024)
	copying.Go(func() {
		for s := range line {
			time.Sleep(time.Until(s.read.Add(time.Duration(p.delay.Load()))))
			_, _ = caller.Write(s.data) // the other direction notices a caller that left
		}
		cancel()
	})
	_, _ = io.Copy(line, node)
	close(line)
	<-ctx.Done()
}

type segment struct {
	read time.Time
	data []byte
}

// delayLine stamps what is written to it, so that delays overlap and do not add up.
type delayLine chan segment

func (l delayLine) Write(data []byte) (int, error) {
	l <- segment{time.Now(), bytes.Clone(data)}
	return len(data), nil
}
