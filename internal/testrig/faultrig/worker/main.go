//go:build unix

// Worker is the application in package faultrig's fleets. It takes orders on
// its standard input, and ends with that input or on SIGTERM. It is also built
// against the release, with the tag "release", so only settle.go may use a newer API.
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

	"golang.org/x/sync/errgroup"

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
	w := &Worker{record: record, loads: map[uint8]*load{}}
	var members []member
	for range max(config.Clients, 1) {
		m, err := join(config)
		if err != nil {
			return err
		}
		members, w.controllers = append(members, m), append(w.controllers, m.Controller())
	}
	server := rpc.NewServer()
	if err := server.Register(w); err != nil {
		return err
	}
	go func() {
		server.ServeConn(faultrig.Pipes{Reader: os.Stdin, WriteCloser: os.Stdout})
		stop()
	}()
	w.pace(ctx)
	var goodbyes errgroup.Group
	for _, m := range members {
		goodbyes.Go(m.Close)
	}
	return goodbyes.Wait()
}

type member interface {
	Controller() *flow.Controller
	Close() error
}

func join(c faultrig.WorkerConfig) (member, error) {
	logger := slog.New(slog.NewTextHandler(os.Stderr, nil))
	if c.Listen == "" {
		return tokenclient.New(tokenclient.Config{
			Servers: c.Servers, Namespace: c.Namespace, Name: c.Name, Timeout: c.Timeout, CacheFile: c.CacheFile, Logger: logger,
		})
	}
	return tokenserver.Start(tokenserver.Config{
		Listen: c.Listen, Peers: c.Servers, DataDir: c.DataDir, Namespace: c.Namespace, Name: c.Name, Timeout: c.Timeout, Logger: logger,
	})
}
