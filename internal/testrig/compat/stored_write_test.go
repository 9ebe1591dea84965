package compat

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/rules"
	"github.com/sluice/sluice/tokenserver"
)

var writeStored = flag.String("write-stored", "", "write a new set of stored data under this name in "+storedSets)

// A release that changes a stored format adds a set. Those that exist never change.
//
//	go test ./internal/testrig/compat -run WriteStored -write-stored v3
func TestWriteStoredSet(t *testing.T) {
	if *writeStored == "" {
		t.Skip("only with -write-stored")
	}
	set := filepath.Join(storedSets, *writeStored)
	check(t, os.MkdirAll(storedSets, 0o755))
	check(t, os.Mkdir(set, 0o755))
	// Each step has a run of its own, since Close commits what was spent.
	run := func(step func(*tokenserver.Node)) {
		node := startNode(t, filepath.Join(set, dataDir))
		step(node)
		check(t, node.Close())
	}
	var backup bytes.Buffer
	run(func(node *tokenserver.Node) {
		push(t, node, 1)
		push(t, node, 2)
		spend(t, node, spentEarly)
		useQuotas(t, node, spentEarly)
	})
	run(func(node *tokenserver.Node) { // a restore leaves a snapshot
		check(t, node.Admin().Backup(t.Context(), &backup))
		check(t, node.Admin().Restore(t.Context(), &backup))
	})
	run(func(node *tokenserver.Node) {
		push(t, node, 3)
		spend(t, node, spentLate)
		useQuotas(t, node, spentLate)
	})
	run(func(node *tokenserver.Node) {
		backup.Reset()
		check(t, node.Admin().Backup(t.Context(), &backup))
	})
	check(t, os.WriteFile(filepath.Join(set, backupFile), backup.Bytes(), 0o644))
}

func push(t *testing.T, node *tokenserver.Node, revision int) {
	change := admin.Change{Author: "fixture", Reason: fmt.Sprint("change ", revision)}
	_, err := node.Admin().Push(t.Context(), storedRules(t, revision), change)
	check(t, err)
}

func storedRules(t *testing.T, revision int) *rules.Set {
	file := fmt.Appendf(nil, "namespace: %s\nrules:\n  - {resource: search, limit: %d/s}\n", storedNamespace, 100*revision)
	for _, b := range budgets() {
		file = fmt.Appendf(file, "  - {name: %s, resource: %[1]s, per: user, limit: 90/d, %s}\n", b.rule, b.fields)
	}
	set, err := rules.Parse(file)
	check(t, err)
	return set
}

func spend(t *testing.T, node *tokenserver.Node, user string) {
	for _, b := range budgets() {
		for range b.spent {
			request := flow.Request{Resource: b.rule, Labels: map[string]string{"user": user}}
			d := node.Controller().Try(t.Context(), request)
			// The share of an earlier run's client may still be kept aside.
			for giveUp := time.Now().Add(patience); !d.Allowed && time.Now().Before(giveUp); time.Sleep(50 * time.Millisecond) {
				d = node.Controller().Try(t.Context(), request)
			}
			if !d.Allowed || d.Source != flow.SourceCluster {
				t.Fatalf("%s: %+v, want it admitted by the cluster", b.rule, d)
			}
		}
	}
	if time.Until(time.Now().Truncate(24*time.Hour).Add(24*time.Hour)) < time.Minute {
		t.Fatal("the fixed window is about to reset: write the set after midnight UTC")
	}
}
