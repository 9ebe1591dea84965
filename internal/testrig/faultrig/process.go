//go:build unix

package faultrig

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Process is one run of a program.
type Process struct {
	rig      *Rig
	name     string
	cmd      *exec.Cmd
	exited   chan struct{}
	expected bool // the script ended it, or waited for its end
}

// Run starts a program that Build made.
func (r *Rig) Run(program string, args ...string) *Process {
	return r.start(r.name(program), r.command(nil, program, args...))
}

func (r *Rig) command(on *host, program string, args ...string) *exec.Cmd {
	cmd := on.command(filepath.Join(r.bin, program), args...)
	cmd.Dir = r.dir
	// The user's own settings must not point these processes at a real cluster.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "SLUICE_") })
	return cmd
}

func (r *Rig) start(name string, cmd *exec.Cmd) *Process {
	log, err := os.OpenFile(r.Path(name+".log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	r.Must(err)
	defer log.Close()
	if cmd.Stderr = log; cmd.Stdout == nil {
		cmd.Stdout = log
	}
	cmd.SysProcAttr = dieWithParent()
	r.Must(cmd.Start())
	p := &Process{rig: r, name: name, cmd: cmd, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // ProcessState has the outcome
		close(p.exited)
	}()
	r.Cleanup(p.Kill)
	return p
}

// Running reports whether the process is there, paused or not.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Kill is kill -9, and waits for the end. A process that had ended without
// being asked to, as by a panic, fails the script.
func (p *Process) Kill() {
	if !p.Running() && !p.expected {
		p.expected = true
		p.rig.Fatalf("%s ended by itself (%v):\n%s", p.name, p.cmd.ProcessState, p.Output())
	}
	p.expected = true
	p.signal(syscall.SIGKILL)
	<-p.exited
}

// Terminate sends SIGTERM, and does not wait.
func (p *Process) Terminate() { p.signal(syscall.SIGTERM) }

// Stop sends SIGTERM and waits for a clean end.
func (p *Process) Stop() {
	p.Terminate()
	p.Succeed()
}

// Succeed waits for the process to end with status 0.
func (p *Process) Succeed() {
	p.rig.Helper()
	if p.Wait() != 0 {
		p.rig.Fatalf("%s: %v:\n%s", p.name, p.cmd.ProcessState, p.Output())
	}
}

// Wait waits for the process to end, and returns its exit status.
func (p *Process) Wait() int {
	p.rig.Helper()
	p.expected = true
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.rig.Fatalf("%s still runs after %v:\n%s", p.name, Patience, p.Output())
	}
	return p.cmd.ProcessState.ExitCode()
}

// Pause freezes the process. Its connections stay open.
func (p *Process) Pause() { p.signal(syscall.SIGSTOP) }

// Resume ends a pause.
func (p *Process) Resume() { p.signal(syscall.SIGCONT) }

// signal has no effect on a process that has ended, which Kill reports.
func (p *Process) signal(s syscall.Signal) { _ = p.cmd.Process.Signal(s) }

// Output returns what the process, and earlier runs of the same node, have printed.
func (p *Process) Output() string {
	out, err := os.ReadFile(p.rig.Path(p.name + ".log"))
	p.rig.Must(err)
	return string(out)
}
