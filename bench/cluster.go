package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/wire/dial"
	"github.com/sluice/sluice/rules"
	"github.com/sluice/sluice/tokenclient"
)

// cluster starts nodes of the real binary, and waits until they are ready.
func (b *bench) cluster(size int, flags ...string) []server {
	return b.clusterOf(b.current(), size, flags...)
}

func (b *bench) clusterOf(v version, size int, flags ...string) []server {
	addresses := freeAddresses(size)
	nodes := make([]server, size)
	for i, address := range addresses {
		nodes[i] = b.node(v, address, must(os.MkdirTemp(b.dir, "node")), addresses, flags...)
	}
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	for _, node := range nodes {
		b.awaitReady(ctx, node)
	}
	return nodes
}

func (b *bench) node(v version, address, data string, peers []string, flags ...string) server {
	args := append([]string{"serve", "--listen", address, "--data", data, "--peers", strings.Join(peers, ",")}, flags...)
	if b.profiles != "" && v == b.built.current {
		return server{address: address, data: data, Process: b.profiledNode(args).Process}
	}
	return server{address: address, data: data, Process: b.start(v.command("sluice", args...))}
}

func (b *bench) awaitReady(ctx context.Context, node server) {
	b.until(ctx, "a node to be ready", func() error { _, err := node.get("/readyz"); return err })
}

func addressesOf(nodes []server) (addresses []string) {
	for _, node := range nodes {
		addresses = append(addresses, node.address)
	}
	return addresses
}

func (b *bench) leaderOf(nodes []server) (leader server, followers []server) {
	address := must(b.admin(nodes[0].address).Status(b.ctx)).Leader
	at := slices.Index(addressesOf(nodes), address)
	if at < 0 {
		check(errors.New("the cluster has lost its leader"))
	}
	return nodes[at], slices.Delete(slices.Clone(nodes), at, at+1)
}

func (s server) get(path string) (string, error) {
	response, err := http.Get("http://" + s.address + path)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", errors.New(response.Status)
	}
	return string(body), err
}

// metric sums the series of one of a node's metrics, which must exist.
func (s server) metric(name string) (sum float64) {
	found := false
	for line := range strings.Lines(must(s.get("/metrics"))) {
		if strings.HasPrefix(line, name+"{") || strings.HasPrefix(line, name+" ") {
			fields := strings.Fields(line)
			sum, found = sum+must(strconv.ParseFloat(fields[len(fields)-1], 64)), true
		}
	}
	if !found {
		check(fmt.Errorf("the node has no metric %s", name))
	}
	return sum
}

func (b *bench) admin(addresses ...string) *admin.Client {
	client := must(admin.Dial(admin.Config{Servers: addresses}))
	b.closeLater(client)
	return client
}

// join pushes a set, and returns the controllers of new clients that have it.
// They have the default settings.
func (b *bench) join(node server, set *rules.Set, clients int) []*flow.Controller {
	ctx, cancel := context.WithTimeout(b.ctx, time.Minute)
	defer cancel()
	must(b.admin(node.address).Push(ctx, set, admin.Change{}))
	var joined []*tokenclient.Client
	b.cleanup(func() {
		var group sync.WaitGroup
		for _, client := range joined {
			group.Go(func() { _ = client.Close() }) // the measurement is over
		}
		group.Wait()
	})
	controllers := make([]*flow.Controller, clients)
	for i := range controllers {
		client := must(tokenclient.New(tokenclient.Config{Servers: []string{node.address}, Namespace: set.Namespace, Logger: silent()}))
		joined = append(joined, client)
		check(client.WaitReady(ctx))
		controllers[i] = client.Controller()
	}
	return controllers
}

// dial connects with the transport settings that Sluice's own gRPC clients use.
func (b *bench) dial(address string) *grpc.ClientConn {
	conn := must(dial.Conn(address, grpc.WithTransportCredentials(insecure.NewCredentials())))
	b.closeLater(conn)
	return conn
}

func silent() *slog.Logger { return slog.New(slog.DiscardHandler) }

func messagesSent(controllers []*flow.Controller) (n float64) {
	for _, controller := range controllers {
		n += float64(controller.Stats().Cluster.Messages)
	}
	return n
}
