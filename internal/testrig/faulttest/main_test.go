//go:build unix

package faulttest

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/testrig/faultrig"
	"github.com/sluice/sluice/internal/testrig/faultrig/calls"
)

const root = "../../.."

func TestProcesses(t *testing.T) {
	bin := build(t)
	for name, test := range map[string]func(*fixture){
		"ClusterFormsInAnyOrder":          clusterFormsInAnyOrder,
		"LeaderKilled":                    leaderKilled,
		"AllServersDownAndBack":           allServersDownAndBack,
		"RelayedPastUnreachableLeader":    relayedPastUnreachableLeader,
		"PushReachesClients":              pushReachesClients,
		"RevisionSurvivesKillingAll":      revisionSurvivesKillingAll,
		"BadPushLeavesTheRules":           badPushLeavesTheRules,
		"ClientStartsFromItsCache":        clientStartsFromItsCache,
		"StartIsRefusedWithItsCause":      startIsRefusedWithItsCause,
		"SpentQuotaStaysSpent":            spentQuotaStaysSpent,
		"StrictQuotaSurvivesKillingAll":   strictQuotaSurvivesKillingAll,
		"SlotsOutliveLeaderButNotHolder":  slotsOutliveLeaderButNotHolder,
		"AcknowledgedChangesSurvive":      acknowledgedChangesSurviveTheLeader,
		"KeptCostsReachTheNextLeader":     keptCostsReachTheNextLeader,
		"ExampleServicesShareTheirBudget": exampleServicesShareTheirBudget,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			t.Cleanup(func() { showLogs(t, dir) })
			test(&fixture{Rig: faultrig.New(t, bin, dir), t: t})
		})
	}
}

func build(t *testing.T) (bin string) {
	// go test reuses a result unless a file that the test looked at has changed.
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && (entry.Name() == ".git" || entry.Name() == "node_modules") {
			return fs.SkipDir
		}
		if err == nil && (strings.HasSuffix(path, ".go") || entry.Name() == "go.mod") {
			_, err = os.Stat(path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	bin = t.TempDir()
	if err := faultrig.Build(t.Context(), bin, "examples/httpservice"); err != nil {
		t.Fatal(err)
	}
	return bin
}

func showLogs(t *testing.T, dir string) {
	if !t.Failed() {
		return
	}
	paths, _ := filepath.Glob(filepath.Join(dir, "*.log"))
	for _, path := range paths {
		log, _ := os.ReadFile(path)
		t.Logf("%s:\n%s", filepath.Base(path), log)
	}
}

type fixture struct {
	*faultrig.Rig
	t        *testing.T
	nodes    faultrig.Cluster
	revision uint64
}

// serve starts a cluster with the given rules.
func (f *fixture) serve(size int, file string) {
	f.nodes = f.Cluster(size)
	f.nodes.Start()
	f.nodes.AwaitReady()
	f.revision = f.nodes.Push(file)
}

// client returns a connected client, whose timeout a busy machine does not reach.
func (f *fixture) client(config faultrig.WorkerConfig) *faultrig.Worker {
	f.Helper()
	if config.Servers == nil {
		config.Servers = f.nodes.Addresses()
	}
	config.Timeout = 5 * time.Second
	w := f.Client(config)
	w.AwaitRevision(f.revision)
	return w
}

func (f *fixture) write(name, content string) (path string) {
	f.Must(os.WriteFile(f.Path(name), []byte(content), 0o600))
	return f.Path(name)
}

// fails runs the sluice binary, which must exit with an error that says all the phrases.
func (f *fixture) fails(args []string, phrases ...string) {
	f.Helper()
	p := f.Run("sluice", args...)
	if p.Wait() == 0 {
		f.t.Errorf("sluice %v succeeded:\n%s", args, p.Output())
	}
	for _, phrase := range phrases {
		if !strings.Contains(p.Output(), phrase) {
			f.t.Errorf("sluice %v does not say %q:\n%s", args, phrase, p.Output())
		}
	}
}

func take(w *faultrig.Worker, resource string, n int) calls.Log {
	return w.Take(faultrig.Batch{Resource: resource, Calls: n})
}

func admitted(log calls.Log) int { return len(log.Where(calls.Admitted)) }

// untilDecidedBy makes calls until one comes from source, and returns them all.
func (f *fixture) untilDecidedBy(source flow.Source, w *faultrig.Worker, resource string) (made calls.Log) {
	f.Helper()
	f.Await("a decision from "+source.String(), func() bool {
		made = append(made, take(w, resource, 1)...)
		return made[len(made)-1].Source == source
	})
	return made
}

// exhaust makes calls until the leader refuses one, and returns how many were admitted.
func (f *fixture) exhaust(w *faultrig.Worker, batch faultrig.Batch) (count int) {
	f.Helper()
	f.Await("the leader to refuse", func() bool {
		made := w.Take(batch)
		count += admitted(made)
		last := made[len(made)-1]
		return last.Source == flow.SourceCluster && last.Reason == flow.ReasonLimit
	})
	return count
}
