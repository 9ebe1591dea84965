// Package raftlog sends Raft's log to slog, and keeps repeated messages rare.
package raftlog

import (
	"context"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

// Sparing logs each message at most once in a period. Messages must be constants.
type Sparing struct {
	logger *slog.Logger
	period time.Duration

	mu   sync.Mutex
	last map[string]time.Time
}

// NewSparing returns a logger that repeats a message at most once in period.
func NewSparing(logger *slog.Logger, period time.Duration) *Sparing {
	return &Sparing{logger: logger, period: period, last: map[string]time.Time{}}
}

// Warn logs a warning, or a debug message if the warning was given lately.
func (s *Sparing) Warn(msg string, args ...any) {
	level := slog.LevelDebug
	s.mu.Lock()
	if last, ok := s.last[msg]; !ok || time.Since(last) >= s.period {
		s.last[msg], level = time.Now(), slog.LevelWarn
	}
	s.mu.Unlock()
	s.logger.Log(context.Background(), level, msg, args...)
}

// ForRaft returns a logger that warns of Raft's errors and logs the rest as debug.
func ForRaft(s *Sparing) hclog.Logger {
	logger := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	logger.RegisterSink(sink{s})
	return logger
}

type sink struct{ to *Sparing }

func (s sink) Accept(_ string, level hclog.Level, msg string, args ...any) {
	switch {
	case level >= hclog.Error && !routine(msg):
		s.to.Warn("raft: "+msg, args...)
	case s.to.logger.Enabled(context.Background(), slog.LevelDebug):
		s.to.logger.Debug("raft: "+msg, args...)
	}
}

// routine reports the errors that follow from any restart of a peer. The node
// says once that a member is away, in place of these.
func routine(msg string) bool {
	switch msg {
	case "failed to heartbeat to", "failed to appendEntries to", "failed to make requestVote RPC",
		"failed to decode incoming command", "failed to flush response", "failed to accept connection",
		"peer has newer term, stopping replication", "failed to install snapshot",
		"failed to get log",       // a follower needs the snapshot
		"failed to take snapshot": // the caller gets the error
		return true
	}
	return false
}
