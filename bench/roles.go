package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/cli/load"
	"github.com/sluice/sluice/tokenclient"
	"github.com/sluice/sluice/tokenserver"
)

const (
	applicationRules = "rules: [{resource: busy, limit: 1000000/s}, {resource: login, per: user, mode: token-bucket, limit: 100/s}]"
	applicationRate  = 2000
)

// shift is what an application measured of itself.
type shift struct {
	P99, CPU      float64 // nanoseconds; percent of a core
	Fallback, All float64
}

// application is a process that uses Sluice, and works one shift for each
// resource that it reads: "busy", "login", or "" to stay idle.
func (b *bench) application(role string, addresses []string) {
	var controller *flow.Controller
	switch role {
	case "node":
		node := must(tokenserver.Start(tokenserver.Config{
			Listen: addresses[0], Peers: addresses[1:], DataDir: must(os.MkdirTemp(".", "node")), Logger: silent(),
		}))
		check(node.WaitReady(b.ctx))
		controller = node.Controller()
	case "client":
		client := must(tokenclient.New(tokenclient.Config{Servers: addresses, Logger: silent()}))
		check(client.WaitReady(b.ctx))
		controller = client.Controller()
	default:
		controller = must(flow.New(parse(applicationRules)))
	}
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for resource := ""; in.Decode(&resource) == nil; {
		r := &load.Result{}
		began, before := time.Now(), ownCPU()
		switch resource {
		case "":
			b.sleep(2 * time.Second)
		case "login":
			r = b.offer(applicationRate, 3*time.Second, byKey(controller, randomKeys(million)))
		default:
			r = b.offer(applicationRate, 3*time.Second, anyOf([]*flow.Controller{controller}, resource))
		}
		check(out.Encode(shift{
			P99: float64(r.Latency.Quantile(0.99)), CPU: 100 * float64(ownCPU()-before) / float64(time.Since(began)),
			Fallback: float64(r.Fallback), All: float64(r.Decisions()),
		}))
	}
}

func ownCPU() time.Duration {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// roles runs five applications at once: three that embed a node, a plain client
// of theirs, and one with local rules to show what the harness itself costs.
func (b *bench) roles() {
	type application struct {
		child
		shifts []shift
	}
	var all []*application
	start := func(args ...string) {
		all = append(all, &application{child: b.converse(self("application", args...))})
	}
	peers := freeAddresses(3)
	for _, address := range peers {
		start(append([]string{"node", address}, peers...)...)
	}
	client := b.admin(peers[0])
	b.await("a leader", func() error { _, err := client.Push(b.ctx, parse(applicationRules), admin.Change{}); return err })
	start(append([]string{"client"}, peers...)...)
	start("local")
	leader := must(client.Status(b.ctx)).Leader
	for _, resource := range []string{"", "", "busy", "login"} { // the first lets them settle
		for _, a := range all {
			check(a.in.Encode(resource))
		}
		for _, a := range all {
			var s shift
			check(a.out.Decode(&s))
			a.shifts = append(a.shifts, s)
		}
	}
	at := slices.Index(peers, leader)
	if at < 0 || must(client.Status(b.ctx)).Leader != leader {
		check(errors.New("the leader changed"))
	}
	names := []string{"An embedded leader", "An embedded follower", "A plain client", "Without a cluster"}
	cpu := func(s shift) string { return fmt.Sprintf("%.1f%%", s.CPU) }
	b.table("The application is", "CPU, idle", "CPU, one rule", "p99, one rule", "CPU, random keys", "p99, random keys", "By fallback")
	for i, a := range []*application{all[at], all[(at+1)%len(peers)], all[3], all[4]} {
		idle, busy, keys := a.shifts[1], a.shifts[2], a.shifts[3]
		b.row(names[i], cpu(idle), cpu(busy), span(busy.P99), cpu(keys), span(keys.P99), percent(busy.Fallback+keys.Fallback, busy.All+keys.All))
	}
}
