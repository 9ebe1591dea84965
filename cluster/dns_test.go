package cluster

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"testing"
)

// privateLoopback returns a random loopback IP, if the system has more than one.
func privateLoopback() (string, bool) {
	host := fmt.Sprintf("127.%d.%d.%d", 1+rand.N(250), rand.N(250), 1+rand.N(250))
	l, err := net.Listen("tcp", host+":0")
	if err != nil {
		return "", false
	}
	return host, l.Close() == nil
}

// service stands for a Kubernetes headless service: one name, an IP for each pod.
type service struct {
	port string
	mu   sync.Mutex
	ips  []string
}

func newService(t *testing.T) *service {
	if _, ok := privateLoopback(); !ok {
		t.Skip("this system has only one loopback address")
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer l.Close()
	_, port, _ := net.SplitHostPort(l.Addr().String())
	return &service{port: port}
}

func (s *service) lookup(context.Context, string) ([]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.ips), nil
}

// pod starts a node at a new IP.
func (s *service) pod(t *testing.T, cfg Config) *testNode {
	ip, _ := privateLoopback()
	cfg.Listen, cfg.Peers, cfg.lookupHost = net.JoinHostPort(ip, s.port), []string{"sluice.test:" + s.port}, s.lookup
	n := launch(t, cfg)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ips = append(s.ips, ip)
	return n
}

func (s *service) unlist(nodes ...*testNode) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, n := range nodes {
		s.ips = slices.DeleteFunc(s.ips, func(ip string) bool { return net.JoinHostPort(ip, s.port) == n.Addr() })
	}
}

func TestOneNameFoundsOnlyWithBootstrap(t *testing.T) {
	t.Parallel()
	dns := newService(t)
	nodes := []*testNode{dns.pod(t, Config{Expect: 2}), dns.pod(t, Config{Expect: 2})}
	nodes[0].says(t, "needs expect and bootstrap")
	nodes = append(nodes, dns.pod(t, Config{Expect: 4, Bootstrap: true}))
	nodes[2].says(t, "3 of the 4 expected")
	for _, n := range nodes {
		if n.store.Cluster() != "" {
			t.Fatalf("%s founded a cluster too soon", n.ID())
		}
	}
	nodes = append(nodes, dns.pod(t, Config{}))
	settled(t, nodes, 3)
}

func TestMorePodsThanExpectedFoundOneCluster(t *testing.T) {
	t.Parallel()
	dns := newService(t)
	var nodes []*testNode
	for range 7 {
		nodes = append(nodes, dns.pod(t, Config{Expect: 3, Bootstrap: true}))
	}
	put(t, nodes, "a=1")
	allHave(t, nodes, "a", "1")
	settled(t, nodes, 5)
}

func TestAllPodsRestartWithNewIPs(t *testing.T) {
	t.Parallel()
	dns := newService(t)
	var nodes []*testNode
	for range 3 {
		nodes = append(nodes, dns.pod(t, Config{Expect: 3, Bootstrap: true, DataDir: t.TempDir()}))
	}
	put(t, nodes, "a=1")
	allHave(t, nodes, "a", "1")
	for _, n := range nodes {
		n.kill()
	}
	dns.unlist(nodes...)
	for i, n := range nodes {
		nodes[i] = dns.pod(t, Config{DataDir: n.given.DataDir})
	}
	allHave(t, nodes, "a", "1")
	settled(t, nodes, 3)
}

func TestTwentyNodesReplacedAQuarterAtATime(t *testing.T) {
	dns := newService(t)
	// The embedded default, and a DeadAfter so long that only leaving can remove a node.
	cfg := func() Config {
		return Config{Expect: 20, DataDir: t.TempDir(), HeartbeatTimeout: 4 * testHeartbeat, DeadAfter: 1000 * testHeartbeat}
	}
	var nodes []*testNode
	for i := range 20 {
		c := cfg()
		c.Bootstrap = i == 19
		nodes = append(nodes, dns.pod(t, c))
	}
	put(t, nodes, "rules=kept")
	settled(t, nodes, 5)
	cluster := leaderOf(t, nodes...).store.Cluster()

	old := slices.Clone(nodes)
	for len(old) > 0 {
		// The worst order: each quarter is as many of the voters as possible, leader and all.
		var voters, others []*testNode
		for _, n := range old {
			if n.role() == "nonvoter" {
				others = append(others, n)
			} else {
				voters = append(voters, n)
			}
		}
		quarter := append(voters, others...)[:5]
		old, nodes = without(old, quarter...), without(nodes, quarter...)
		dns.unlist(quarter...)
		var stopping sync.WaitGroup
		for _, n := range quarter {
			stopping.Go(func() { _ = n.Close() })
			nodes = append(nodes, dns.pod(t, cfg()))
		}
		stopping.Wait()
		ready(t, nodes...)
	}
	settled(t, nodes, 5)
	allHave(t, nodes, "rules", "kept")
	if nodes[0].store.Cluster() != cluster {
		t.Fatal("the cluster is another one")
	}
}
