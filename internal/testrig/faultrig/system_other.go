//go:build unix && !linux

package faultrig

import (
	"context"
	"errors"
	"net"
	"syscall"
)

func dieWithParent() *syscall.SysProcAttr { return nil }

func newNamespace() *syscall.SysProcAttr { return nil }

// CanIsolate returns why this process cannot use [Rig.Isolate].
func CanIsolate() error { return errors.New("network namespaces need Linux") }

func (*network) dial(context.Context, string) (net.Conn, error) { return nil, CanIsolate() }
