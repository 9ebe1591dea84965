package compat

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/sluice/sluice/cluster"
	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/server/ledger"
	"github.com/sluice/sluice/internal/server/replica"
	"github.com/sluice/sluice/internal/server/state"
	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/rules"
	"github.com/sluice/sluice/tokenclient"
	"github.com/sluice/sluice/tokenserver"
)

// Each folder of storedSets has what one release wrote.
const (
	storedSets = "testdata/stored"
	dataDir    = "data"
	backupFile = "sluice.backup"

	storedNamespace = "shop"
	lastRevision    = 3
	// The keys that spent before and after the data directory's snapshot.
	spentEarly, spentLate = "early", "late"

	patience = 30 * time.Second
)

type budget struct {
	rule, fields string
	spent, left  int
}

// budgets lists every mode but concurrency, whose slots are not stored.
func budgets() []budget {
	return []budget{
		{"default", "mode: default", 7, 83},
		{"strict", "strict: true", 7, 83},
		{"fixed-window", "mode: fixed-window", 7, 83},
		{"sliding-log", "mode: sliding-log", 7, 83},
		{"token-bucket", "mode: token-bucket", 7, 83},
		{"leaky-bucket", "mode: leaky-bucket, burst: 20, nodelay: true", 7, 14},
		{"warm-up", "mode: warm-up, warm_up: 30d", 7, 24},
		{"throttling", "mode: throttling, max_wait: 0s", 1, 0},
		{"warm-up-throttling", "mode: warm-up-throttling, warm_up: 30d, max_wait: 0s", 1, 0},
		{"smooth", "mode: smooth, max_wait: 0s", 1, 0},
		{"smooth-warm-up", "mode: smooth-warm-up, warm_up: 30d, max_wait: 0s", 1, 0},
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func quiet() *slog.Logger { return slog.New(slog.DiscardHandler) }

func eachStoredSet(t *testing.T, test func(t *testing.T, set string)) {
	sets, err := os.ReadDir(storedSets)
	if err != nil || len(sets) == 0 {
		t.Fatalf("no stored sets: %v", err)
	}
	for _, set := range sets {
		t.Run(set.Name(), func(t *testing.T) {
			copied := t.TempDir()
			check(t, os.CopyFS(copied, os.DirFS(filepath.Join(storedSets, set.Name()))))
			test(t, copied)
		})
	}
}

func startNode(t *testing.T, dir string) *tokenserver.Node {
	node, err := tokenserver.Start(tokenserver.Config{
		Listen: "127.0.0.1:0", DataDir: dir, ID: "fixture", Name: "fixture", Namespace: storedNamespace, Timeout: patience, Logger: quiet(),
	})
	check(t, err)
	t.Cleanup(func() { check(t, node.Close()) })
	check(t, node.WaitReady(patient(t)))
	return node
}

func openBackup(t *testing.T, set string) *os.File {
	backup, err := os.Open(filepath.Join(set, backupFile))
	check(t, err)
	t.Cleanup(func() { _ = backup.Close() })
	return backup
}

func TestStoredRulesAndHistoryOpen(t *testing.T) {
	eachStoredSet(t, func(t *testing.T, set string) {
		restored := startNode(t, "")
		check(t, restored.Admin().Restore(patient(t), openBackup(t, set)))
		for source, node := range map[string]*tokenserver.Node{dataDir: startNode(t, filepath.Join(set, dataDir)), backupFile: restored} {
			history, err := node.Admin().History(patient(t), storedNamespace)
			check(t, err)
			if len(history.Revisions) != lastRevision {
				t.Fatalf("%s: the history is %+v", source, history)
			}
			for i, r := range history.Revisions {
				number := lastRevision - i
				if r.Number != uint64(number) || r.Author != "fixture" || r.Reason != fmt.Sprint("change ", number) || r.Time.IsZero() {
					t.Errorf("%s: revision %d is %+v", source, number, r)
				}
				stored, err := node.Admin().Rules(patient(t), storedNamespace, r.Number)
				check(t, err)
				wantRules(t, stored.Set, number)
			}
		}
	})
}

func wantRules(t *testing.T, got *rules.Set, revision int) {
	t.Helper()
	if changes, err := rules.Diff(storedRules(t, revision), got); err != nil || len(changes) > 0 {
		t.Errorf("the rules of revision %d differ: %v %v", revision, changes, err)
	}
}

func TestAStoredRuleCacheOpens(t *testing.T) {
	eachStoredSet(t, func(t *testing.T, set string) {
		client, err := tokenclient.New(tokenclient.Config{
			Servers: []string{"127.0.0.1:0"}, Namespace: storedNamespace, Logger: quiet(), // nothing listens on port 0
			CacheFile: filepath.Join(set, dataDir, "rule-cache", storedNamespace+".json"),
		})
		check(t, err)
		defer client.Close()
		wantRules(t, client.Controller().Rules(), lastRevision)
	})
}

// eachSource loads a set's data directory, and its backup. A node would let the
// windows run on to today, so the state is loaded without one.
func eachSource(t *testing.T, set string, test func(source string, store *replica.Store, catalog state.Catalog)) {
	for source, dir := range map[string]string{dataDir: filepath.Join(set, dataDir), backupFile: ""} {
		store := replica.NewStore()
		machine := state.New(store)
		node, err := cluster.Start(cluster.Config{Listen: "127.0.0.1:0", DataDir: dir, Logger: quiet()}, machine)
		check(t, err)
		t.Cleanup(func() { _ = node.Close() })
		_, err = node.Leadership(patient(t))
		check(t, err)
		if source == backupFile {
			check(t, node.Restore(patient(t), openBackup(t, set), state.New(replica.NewStore())))
		}
		check(t, node.Close())
		check(t, machine.Fault())
		catalog, _ := machine.Catalog()
		test(source, store, catalog)
	}
}

func TestStoredSpendingOpens(t *testing.T) {
	eachStoredSet(t, func(t *testing.T, set string) {
		eachSource(t, set, func(source string, store *replica.Store, catalog state.Catalog) {
			current := catalog[storedNamespace].Current()
			for _, b := range budgets() {
				whole := room(t, replica.NewStore(), current, b.rule, spentEarly)
				for _, key := range []string{spentEarly, spentLate} {
					if left := room(t, store, current, b.rule, key); left != b.left || left >= whole {
						t.Errorf("%s: key %s has %d left of the %d of rule %s, want %d", source, key, left, whole, b.rule, b.left)
					}
				}
			}
		})
	})
}

// room counts the tokens that a new leader admits for a key.
func room(t *testing.T, store *replica.Store, revision *state.Revision, name, key string) (admitted int) {
	set, err := storedRules(t, lastRevision).Resolved()
	check(t, err)
	rule, _ := set.Rule(name)

	now := revision.Time.UnixNano() // a ledger moves on to its store's time, if that is later
	l := ledger.New(ledger.Config{Epoch: 1}, now, store, map[string]*ledger.RuleSet{storedNamespace: ledger.NewRuleSet(revision.Number, revision.Rules, set)})
	commit := func() {
		if checkpoint := l.Checkpoint(now); checkpoint != nil {
			l.Committed(now, checkpoint)
		}
	}
	// The shares of the clients in the store are freed only after a commit.
	l.Tick(now)
	commit()
	l.Tick(now)
	stream, err := l.Attach(now, &wire.Hello{ClientId: "reader", Namespace: storedNamespace}, func() {})
	check(t, err)
	var welcome, answers wire.ServerMessage
	_, err = stream.Next(now, &welcome)
	check(t, err)
	asks := &wire.ClientMessage{Seq: welcome.GetAcked() + 1}
	for range 100 {
		asks.Asks = append(asks.Asks, &wire.Ask{Rule: limit.Compile(&rule, 1).ID, Key: key, Count: 1})
	}
	check(t, stream.Receive(now, asks))
	commit() // a strict rule answers only then
	_, err = stream.Next(now, &answers)
	check(t, err)
	for _, answer := range answers.GetAnswers() {
		if answer.GetOk() {
			admitted++
		}
	}
	return admitted
}
