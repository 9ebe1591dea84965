package main

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/cli/load"
)

// slowest bounds each operation on a large cluster.
const slowest = 5 * time.Minute

// column is the figures of one size, with the names of their rows.
type column struct{ names, figures []string }

func (c *column) add(name, figure string) {
	c.names, c.figures = append(c.names, name), append(c.figures, figure)
}

// scale takes three nodes through their life with a million keys, and with ten million.
func (b *bench) scale() {
	sizes := []int{million / b.shrink, 10 * million / b.shrink}
	var columns [2]column
	// What was measured is shown also if a later step fails.
	defer func() {
		b.table("Three nodes, `100/d`", whole(sizes[0])+" keys", whole(sizes[1])+" keys")
		for i, name := range columns[0].names {
			large := "failed"
			if i < len(columns[1].figures) {
				large = columns[1].figures[i]
			}
			b.row(name, columns[0].figures[i], large)
		}
	}()
	for i, n := range sizes {
		b.scoped(func() { b.lifeWith(n, &columns[i]) })
	}
}

func (b *bench) lifeWith(n int, c *column) {
	nodes := b.cluster(3)
	controller := b.join(nodes[0], parse(daily, "default", max(n, million)), 1)[0]
	w := b.weigh(nodes, controller, n)
	c.add("Leader's resident memory for each key", figure(w.leader/float64(n))+" bytes")
	c.add("A follower's", figure(w.follower/float64(n))+" bytes")
	c.add("The client's live heap", megabytes(w.clientHeap))
	c.add("Decided by fallback while the keys were first spent", percent(w.fallback, float64(n)))

	callers := byKey(controller, randomKeys(n))
	s := b.interleave(b.crowd(1, callers), b.crowd(mostCallers, callers))
	c.add("Time for a decision, 1 caller", span(s[0].ns()))
	c.add("Decisions a second, 512 callers", figure(s[1].rate))
	c.add("Their p99", span(s[1].p99))
	b.sleep(settle)

	// step times an operation, beside a light load, and then checks that the keys are there.
	step := func(name string, operation func(context.Context)) {
		ctx, cancel := context.WithTimeout(b.ctx, slowest)
		defer cancel()
		var beside *load.Result
		var running sync.WaitGroup
		running.Go(func() { beside = load.Run(ctx, load.Plan{Duration: slowest, Callers: 64, Rate: 1000}, callers) })
		began := time.Now()
		operation(ctx)
		took := time.Since(began)
		b.until(ctx, "the keys after "+strings.ToLower(name), func() error { return remembered(ctx, controller, n) })
		cancel()
		running.Wait()
		c.add(name, seconds(took))
		c.add("Of that and just after, time in fallback", seconds(time.Duration(float64(beside.Elapsed)*float64(beside.Fallback)/float64(max(beside.Decisions(), 1)))))
	}
	leader, followers := b.leaderOf(nodes)
	file := must(os.CreateTemp(b.dir, "backup"))
	b.closeLater(file)
	step("A backup", func(ctx context.Context) { check(b.admin(leader.address).Backup(ctx, file)) })
	c.add("Size of the backup", megabytes(float64(must(file.Stat()).Size())))
	step("A failover, until a new leader decides", func(ctx context.Context) {
		check(leader.Kill())
		b.until(ctx, "a new leader", func() error { return decidedByAnother(ctx, controller, leader.address) })
	})
	step("A start with that data, until the node is ready", func(ctx context.Context) {
		b.awaitReady(ctx, b.node(b.current(), leader.address, leader.data, addressesOf(nodes)))
	})
	step("A join with no data, until the node is ready", func(ctx context.Context) {
		b.awaitReady(ctx, b.node(b.current(), freeAddresses(1)[0], must(os.MkdirTemp(b.dir, "node")), addressesOf(nodes)))
	})
	step("A restore", func(ctx context.Context) {
		must(file.Seek(0, 0))
		check(b.admin(addressesOf(followers)...).Restore(ctx, file))
	})
}

func decidedByAnother(ctx context.Context, controller *flow.Controller, formerLeader string) error {
	d := controller.Peek(ctx, flow.Request{Resource: "login", Labels: map[string]string{"user": "never seen"}})
	if leader := controller.Stats().Cluster.Leader; d.Source != flow.SourceCluster || leader == "" || leader == formerLeader {
		return errors.New("no new leader decides")
	}
	return nil
}
