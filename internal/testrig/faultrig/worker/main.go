//go:build unix

// Worker is the application in package faultrig's fleets. It takes orders on
// its standard input, and ends with that input or on SIGTERM.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"log/slog"
	"net/rpc"
	"os"
	"os/signal"
	"syscall"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/testrig/faultrig"
	"github.com/sluice/sluice/tokenclient"
	"github.com/sluice/sluice/tokenserver"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	if len(os.Args) != 2 {
		return errors.New("the one argument is a faultrig.WorkerConfig as JSON")
	}
	var config faultrig.WorkerConfig
	if err := json.Unmarshal([]byte(os.Args[1]), &config); err != nil {
		return err
	}
	record, err := os.OpenFile(config.CallsFile, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer record.Close()
	member, err := join(config)
	if err != nil {
		return err
	}
	w := &Worker{controller: member.Controller(), record: record, loads: map[uint8]*load{}}
	server := rpc.NewServer()
	if err := server.Register(w); err != nil {
		return err
	}
	go func() {
		server.ServeConn(faultrig.Pipes{Reader: os.Stdin, WriteCloser: os.Stdout})
		stop()
	}()
	w.pace(ctx)
	return member.Close()
}

type member interface {
	Controller() *flow.Controller
	Close() error
}

func join(c faultrig.WorkerConfig) (member, error) {
	logger := slog.New(slog.NewTextHandler(os.Stderr, nil))
	if c.Listen == "" {
		return tokenclient.New(tokenclient.Config{
			Servers: c.Servers, Name: c.Name, Timeout: c.Timeout, CacheFile: c.CacheFile, Logger: logger,
		})
	}
	return tokenserver.Start(tokenserver.Config{
		Listen: c.Listen, Peers: c.Servers, DataDir: c.DataDir, Name: c.Name, Timeout: c.Timeout, Logger: logger,
	})
}
