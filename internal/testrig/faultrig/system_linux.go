package faultrig

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

func dieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

func newNamespace() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
}

// CanIsolate returns why this process cannot use [Rig.Isolate], or nil.
func CanIsolate() error {
	if os.Geteuid() != 0 {
		return errors.New("network namespaces need root")
	}
	for _, program := range []string{"ip", "nft", "nsenter"} {
		if _, err := exec.LookPath(program); err != nil {
			return err
		}
	}
	probe := exec.Command("true")
	probe.SysProcAttr = newNamespace()
	if err := probe.Run(); err != nil {
		return fmt.Errorf("cannot make a network namespace: %w", err)
	}
	return nil
}

// dial connects from the hub. A socket stays in the namespace of the thread that made it.
func (n *network) dial(ctx context.Context, address string) (net.Conn, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return nil, err
	}
	defer home.Close()
	hub, err := os.Open(n.hub.namespace())
	if err != nil {
		return nil, err
	}
	defer hub.Close()
	if err := unix.Setns(int(hub.Fd()), unix.CLONE_NEWNET); err != nil {
		return nil, err
	}
	defer func() {
		if err := unix.Setns(int(home.Fd()), unix.CLONE_NEWNET); err != nil {
			panic(err) // any goroutine could inherit this thread
		}
	}()
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}
