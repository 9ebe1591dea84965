package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/process"
)

// server is a process that a part started.
type server struct {
	address string
	data    string // a node's directory
	*process.Process
}

// start runs a command until the part ends.
func (b *bench) start(cmd *exec.Cmd) *process.Process {
	var log bytes.Buffer
	cmd.Stderr, cmd.Dir = &log, b.dir
	cmd.Env = []string{} // no SLUICE_ or GUBER_ variable, proxy or GOGC reaches it
	check(cmd.Start())
	b.cleanup(func() {
		_ = cmd.Process.Kill() // it fails only if the process has ended, which Wait reports
		if err := cmd.Wait(); cmd.ProcessState.Exited() && b.ctx.Err() == nil && err != nil {
			fmt.Fprintf(os.Stderr, "%s ended early: %v\n%s", cmd.Path, err, log.Bytes()[max(0, log.Len()-4096):])
		}
	})
	return must(process.NewProcess(int32(cmd.Process.Pid)))
}

// listening starts a server and waits until its port is open.
func (b *bench) listening(address string, cmd *exec.Cmd) server {
	s := server{address: address, Process: b.start(cmd)}
	b.awaitPort(s)
	return s
}

func (b *bench) awaitPort(s server) {
	b.await("a server to listen", func() error {
		conn, err := net.Dial("tcp", s.address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// patience is how long the benchmark waits for something that is bound to happen.
const patience = 20 * time.Second

func (b *bench) await(what string, try func() error) {
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	b.until(ctx, what, try)
}

func (b *bench) until(ctx context.Context, what string, try func() error) {
	for err := try(); err != nil; err = try() {
		if ctx.Err() != nil {
			check(fmt.Errorf("waiting for %s: %w", what, err))
		}
		b.sleep(10 * time.Millisecond)
	}
}

func (b *bench) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-b.ctx.Done():
		check(b.ctx.Err())
	}
}

func freeAddresses(n int) (addresses []string) {
	for range n {
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		defer listener.Close()
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses
}

// self is the command that runs this program in one of its roles.
func self(role string, args ...string) *exec.Cmd {
	return exec.Command(must(os.Executable()), append([]string{"-child", role}, args...)...)
}

// child is a process that reads and writes JSON. It ends with its standard
// input, so none outlives the run.
type child struct {
	server
	in  *json.Encoder
	out *json.Decoder
}

func (b *bench) converse(cmd *exec.Cmd) child {
	c := child{in: json.NewEncoder(must(cmd.StdinPipe())), out: json.NewDecoder(must(cmd.StdoutPipe()))}
	c.Process = b.start(cmd)
	return c
}

// play is the other side of self.
func (b *bench) play(role string, args []string) {
	switch role {
	case "gubernator":
		serveGubernator(b.ctx, args[0], args[1])
	case "node":
		b.serveProfiled(args[0], args[1:])
	case "application":
		b.application(args[0], args[1:])
	default:
		check(errors.New("there is no role " + role))
	}
}

func output(cmd *exec.Cmd) string {
	cmd.Stderr = os.Stderr
	return strings.TrimSpace(string(must(cmd.Output())))
}

// cpuSeconds is the CPU time so far, in steps of 10 ms.
func (s server) cpuSeconds() float64 {
	times := must(s.Times())
	return times.User + times.System
}

func (s server) resident() float64 { return float64(must(s.MemoryInfo()).RSS) }
