package raftlog

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyUnusualErrorsAreWarningsAndRarely(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		logger := ForRaft(NewSparing(slog.New(slog.NewTextHandler(&out, nil)), time.Minute)).With("id", 7)
		for range 90 {
			logger.Info("entering leader state")
			logger.Error("failed to heartbeat to")
			logger.Error("failed to restore snapshot")
			time.Sleep(time.Second)
		}
		if got := out.String(); strings.Count(got, "\n") != 2 || strings.Count(got, `"raft: failed to restore snapshot" id=7`) != 2 {
			t.Fatalf("logged:\n%s", got)
		}
	})
}
