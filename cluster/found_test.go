package cluster

import (
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/cluster/internal/store"
)

func TestAloneLeadsWithoutAnElectionTimeout(t *testing.T) {
	t.Parallel()
	// With such a timeout, only a campaign at the start can make a leader.
	cfg := Config{DataDir: t.TempDir(), HeartbeatTimeout: time.Hour}
	first := launch(t, cfg)
	put(t, []*testNode{first}, "a=1")
	must(t, first.Close())

	again := launch(t, cfg) // on another port
	ready(t, again)
	if again.table.get("a") != "1" || again.ID() != first.ID() || again.store.Cluster() != first.store.Cluster() {
		t.Fatalf("%s of %s came back as %s of %s with %v", first.ID(), first.store.Cluster(), again.ID(), again.store.Cluster(), again.table.all())
	}
	if leader, _ := again.Leader(); leader != again.Addr() {
		t.Fatalf("the leader is at %s, want %s", leader, again.Addr())
	}
	settled(t, []*testNode{again}, 1)
}

func TestFoundsOnlyWhenAllPeersAnswer(t *testing.T) {
	t.Parallel()
	peers := addresses(t, 3)
	nodes := []*testNode{launch(t, Config{Listen: peers[2], Peers: peers}), launch(t, Config{Listen: peers[0], Peers: peers})}
	for _, n := range nodes {
		n.says(t, "only when every peer answers: dial tcp "+peers[1])
		if n.store.Cluster() != "" || n.Ready() || n.role() != "joining" {
			t.Fatalf("%s is %s of cluster %q with a peer missing", n.ID(), n.role(), n.store.Cluster())
		}
	}
	nodes = append(nodes, launch(t, Config{Listen: peers[1], Peers: peers}))
	put(t, nodes, "a=1")
	allHave(t, nodes, "a", "1")
	settled(t, nodes, 3)
}

// Raft founds a cluster with two writes: the term, and then the first entry.
func TestFounderThatStoppedBeforeItsFirstEntryBeginsAgain(t *testing.T) {
	t.Parallel()
	for _, peers := range [][]string{nil, addresses(t, 1)} {
		cfg := Config{DataDir: t.TempDir(), Peers: peers, Listen: strings.Join(peers, "")}
		s, err := store.Open(cfg.DataDir, "", func(error) {})
		must(t, err)
		must(t, s.Stable.SetUint64([]byte("CurrentTerm"), 1))
		must(t, s.Close())
		put(t, []*testNode{launch(t, cfg)}, "a=1")
	}
}

func TestPromiseKeepsANodeForOneFounder(t *testing.T) {
	t.Parallel()
	n := launch(t, Config{Peers: addresses(t, 1)})
	must(t, n.promise("a#1"))
	failsWith(t, n.promise("b#2"), "a is founding")
	must(t, n.promise("a#1"))
	n.founding.promised = time.Now().Add(-promiseHolds)
	must(t, n.promise("b#2"))
	must(t, n.adopt("cluster"))
	failsWith(t, n.promise("b#2"), "has a cluster")
	failsWith(t, n.adopt("another"), "another cluster")
}

func TestOneNodeGrowsToThree(t *testing.T) {
	t.Parallel()
	nodes := []*testNode{launch(t, Config{DataDir: t.TempDir()})}
	put(t, nodes, "a=1")
	for range 2 {
		n := launch(t, Config{Peers: []string{nodes[len(nodes)-1].Addr()}})
		ready(t, n)
		if n.table.get("a") != "1" {
			t.Fatal("a node was ready before it had the state")
		}
		nodes = append(nodes, n)
	}
	settled(t, nodes, 3)
}

func TestAllRestartWithEachOthersAddresses(t *testing.T) {
	t.Parallel()
	nodes := form(t, 3)
	put(t, nodes, "a=1")
	for _, n := range nodes {
		n.kill()
	}
	for i, n := range nodes {
		cfg := n.given
		cfg.Listen = cfg.Peers[(i+1)%3]
		nodes[i] = launch(t, cfg)
	}
	allHave(t, nodes, "a", "1")
	settled(t, nodes, 3)
}

func TestWipedNodeReplacesItsOldSelf(t *testing.T) {
	t.Parallel()
	nodes := form(t, 3, func(c *Config) { c.ID = c.Listen })
	put(t, nodes, "a=1")
	old := leaderOf(t, nodes...)
	old.kill()
	cfg := old.given
	cfg.DataDir = t.TempDir()
	nodes = append(without(nodes, old), launch(t, cfg))
	allHave(t, nodes, "a", "1")
	settled(t, nodes, 3)
}

func TestWipedMajorityNeitherFoundsNorVotes(t *testing.T) {
	t.Parallel()
	nodes := form(t, 3, func(c *Config) { c.ID = c.Listen })
	put(t, nodes, "a=1")
	allHave(t, nodes, "a", "1")
	for _, n := range nodes {
		n.kill()
	}
	for i := range 2 {
		cfg := nodes[i].given
		cfg.DataDir = t.TempDir()
		nodes[i] = launch(t, cfg)
	}
	nodes[2] = launch(t, nodes[2].given)
	for _, n := range nodes {
		n.says(t, "the cluster has no leader")
	}
	if nodes[0].store.Cluster() != "" || nodes[1].store.Cluster() != "" || nodes[2].Ready() {
		t.Fatal("wiped nodes took part in a cluster")
	}

	// The way out is the operator's.
	must(t, nodes[2].Close())
	must(t, Recover(nodes[2].given.DataDir, &table{}))
	nodes[2] = launch(t, nodes[2].given)
	allHave(t, nodes, "a", "1")
	settled(t, nodes, 3)
}

func TestNodeOfAnotherClusterIsKeptApart(t *testing.T) {
	t.Parallel()
	stranger := launch(t, Config{DataDir: t.TempDir()})
	for range 20 { // a longer log than the cluster's
		put(t, []*testNode{stranger}, "a=theirs")
	}
	must(t, stranger.Close())

	nodes := form(t, 3)
	put(t, nodes, "a=ours")
	gone := inRole(t, nodes, "follower")
	gone.kill()
	nodes = without(nodes, gone)
	cfg := gone.given
	cfg.DataDir = stranger.given.DataDir
	stranger = launch(t, cfg)
	stranger.says(t, "is of another cluster")

	put(t, nodes, "b=ours")
	allHave(t, nodes, "a", "ours")
	ready(t, stranger)
	if got := stranger.table.all(); len(got) != 1 || got["a"] != "theirs" {
		t.Fatalf("the stranger holds %v", got)
	}
}

func TestSecondNodeWithAnIDIsRefused(t *testing.T) {
	t.Parallel()
	first := launch(t, Config{ID: "a"})
	second := launch(t, Config{ID: "a", Peers: []string{first.Addr()}})
	second.says(t, "is taken by the running member at "+first.Addr())
	settled(t, []*testNode{first}, 1)
}

func TestUnreachableAdvertisedAddressIsRefused(t *testing.T) {
	t.Parallel()
	first := launch(t, Config{})
	second := launch(t, Config{Advertise: addresses(t, 1)[0], Peers: []string{first.Addr()}})
	second.says(t, "cannot reach the address that this node advertises")
	settled(t, []*testNode{first}, 1)
}

func TestBadConfig(t *testing.T) {
	t.Parallel()
	busy := launch(t, Config{DataDir: t.TempDir()})
	for want, cfg := range map[string]Config{
		"port of " + busy.Addr() + " is in use": {Listen: busy.Addr(), DataDir: t.TempDir()},
		"in use by another node":                {DataDir: busy.given.DataDir},
		`listen address "7410"`:                 {Listen: "7410"},
		`peer "node1" is not the HOST:PORT`:     {Peers: []string{"node1"}},
		`peer "http://a:1"`:                     {Peers: []string{"http://a:1"}},
		`advertised address "0.0.0.0:7410"`:     {Advertise: "0.0.0.0:7410"},
		"must advertise":                        {Listen: ":0", Peers: []string{busy.Addr()}},
		"node id":                               {ID: "a\nb"},
		"bootstrap needs expect":                {Bootstrap: true},
		"no peers":                              {Expect: 3},
		"at most 256 nodes":                     {Peers: strings.Fields(strings.Repeat(busy.Addr()+" ", 257))},
		"at least 20ms":                         {HeartbeatTimeout: 250},
		"six heartbeat timeouts":                {DeadAfter: time.Second},
	} {
		_, err := tryLaunch(t, cfg)
		failsWith(t, err, want)
	}
}
