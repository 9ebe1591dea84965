package door_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/server/door/doortest"
)

var mixed = flag.Bool("mixed", false, "run TestMixedFleet, which starts real nodes and measures real time")

const (
	fleetRules = "rules: [{resource: api, limit: 300/s, flow_id: 1}]"
	rate       = 300 // the rule's limit, and what each caller offers

	settled   = 2 * time.Second
	killAt    = 12 * time.Second
	recovered = killAt + 6*time.Second // an election and the 5 s hold
	runFor    = recovered + 10*time.Second
)

// TestMixedFleet has four kinds of caller draw on one rule through three nodes,
// and kills the leader, once for each door that can be on it. The caller there
// moves to the next node, as it would behind a load balancer.
func TestMixedFleet(t *testing.T) {
	if !*mixed {
		t.Skip("measures real time; run with -mixed on a quiet machine")
	}
	binary := build(t)
	for onLeader, victim := range doorCallers {
		t.Run(victim.name+"-on-the-leader", func(t *testing.T) {
			addrs, processes := startNodes(t, binary, fleetRules)
			leader := findLeader(t, addrs)
			callers := map[string]ask{"go": goCaller(t, addrs)}
			for i, c := range doorCallers {
				callers[c.name] = failingOver(t, c.connect, addrs, leader+i-onLeader+len(addrs))
			}
			kill := time.AfterFunc(killAt, func() { _ = processes[leader].Kill() })
			defer kill.Stop()
			judge(t, offer(callers))
			if findLeader(t, addrs) == leader {
				t.Error("the leader was not replaced")
			}
		})
	}
}

func build(t *testing.T) (binary string) {
	binary = filepath.Join(t.TempDir(), "sluice")
	if out, err := exec.Command("go", "build", "-o", binary, "../../../cmd/sluice").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return binary
}

func startNodes(t *testing.T, binary, ruleFile string) (addrs []string, processes []*os.Process) {
	file := filepath.Join(t.TempDir(), "rules.yaml")
	if err := os.WriteFile(file, []byte(ruleFile), 0o600); err != nil {
		t.Fatal(err)
	}
	var held []func() error
	for range 3 {
		free := doortest.Listen(t)
		addrs, held = append(addrs, free.Addr().String()), append(held, free.Close)
	}
	for i, addr := range addrs {
		_ = held[i]()
		cmd := exec.Command(binary, "serve", "--listen", addr, "--peers", strings.Join(addrs, ","), "--data", t.TempDir(), "--rules", file, "--sentinel")
		var log strings.Builder
		cmd.Stderr = &log
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			_ = cmd.Process.Kill()
			_ = cmd.Wait()
			if t.Failed() {
				t.Logf("%s:\n%s", addr, &log)
			}
		})
		processes = append(processes, cmd.Process)
	}
	for _, addr := range addrs {
		doortest.Eventually(t, addr+" has the rules", func() bool { s := statusOf(addr); return s.Ready && len(s.Namespaces) > 0 })
	}
	return addrs, processes
}

type nodeStatus struct {
	Role       string
	Ready      bool
	Namespaces []struct{}
}

// statusOf returns the zero status for a node that does not answer.
func statusOf(addr string) (s nodeStatus) {
	if resp, err := http.Get("http://" + addr + "/v1/status"); err == nil {
		defer resp.Body.Close()
		_ = json.NewDecoder(resp.Body).Decode(&s)
	}
	return s
}

func findLeader(t *testing.T, addrs []string) (leader int) {
	doortest.Eventually(t, "a node leads", func() bool {
		leader = slices.IndexFunc(addrs, func(addr string) bool { return statusOf(addr).Role == "leader" })
		return leader >= 0
	})
	return leader
}

type call struct {
	at, took time.Duration // when it was answered, and how long that took
	admitted bool
	err      error
}

// offer has each caller ask at an even pace, whatever the answers.
func offer(callers map[string]ask) map[string][]call {
	var running sync.WaitGroup
	start := time.Now()
	calls := map[string][]call{}
	for name, ask := range callers {
		made := make([]call, runFor*rate/time.Second)
		calls[name] = made
		running.Go(func() {
			for i := range made {
				time.Sleep(time.Until(start.Add(time.Duration(i) * time.Second / rate)))
				running.Go(func() {
					began := time.Now()
					admitted, err := ask()
					made[i] = call{time.Since(start), time.Since(began), admitted, err}
				})
			}
		})
	}
	running.Wait()
	return calls
}

func judge(t *testing.T, calls map[string][]call) {
	var all []time.Duration
	for name, made := range calls {
		var admitted, took []time.Duration
		for _, c := range made {
			if c.err != nil {
				t.Fatalf("%s at %v: %v", name, c.at, c.err)
			}
			if took = append(took, c.took); c.admitted {
				admitted = append(admitted, c.at)
			}
		}
		slices.Sort(admitted)
		slices.Sort(took)
		all = append(all, admitted...)
		t.Logf("%-8s %5.1f/s before, %5.1f/s after; answers: p99 %v, slowest %v", name,
			perSecond(admitted, settled, killAt), perSecond(admitted, recovered, runFor), took[len(took)*99/100], took[len(took)-1])
	}
	slices.Sort(all)
	var busiest float64
	for _, at := range all {
		busiest = max(busiest, perSecond(all, at, at+time.Second))
	}
	var seconds strings.Builder
	for from := time.Duration(0); from < runFor; from += time.Second {
		fmt.Fprintf(&seconds, " %.0f", perSecond(all, from, from+time.Second))
	}
	before, after := perSecond(all, settled, killAt), perSecond(all, recovered, runFor)
	t.Logf("in all   %5.1f/s before, %5.1f/s after; busiest second %.0f; each second:%s", before, after, busiest, &seconds)
	if min(before, after) < 0.95*rate || max(before, after) > 1.05*rate {
		t.Errorf("the fleet is not within 5%% of %d/s", rate)
	}
	if busiest > 1.15*rate {
		t.Errorf("one second was over 115%% of %d", rate)
	}
}

func perSecond(sorted []time.Duration, from, to time.Duration) float64 {
	first, _ := slices.BinarySearch(sorted, from)
	end, _ := slices.BinarySearch(sorted, to)
	return float64(end-first) / (to - from).Seconds()
}
