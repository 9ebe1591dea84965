//go:build unix

package faultrig

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/sluice/sluice/admin"
)

// Node is a place in a cluster: an address and a data directory, which outlast
// its processes.
type Node struct {
	*Process                // the latest
	Worker          *Worker // the latest application, if the node is embedded
	Address, Listen string  // these differ behind a proxy
	Dir             string
	Released        bool // Start runs the binary that [BuildRelease] made

	rig   *Rig
	name  string
	host  *host
	peers []string
}

func (n *Node) home() *host { return n.host }

// Start runs "sluice serve", with any further arguments.
func (n *Node) Start(args ...string) {
	args = append([]string{"serve", "--listen", n.Listen, "--data", n.Dir, "--peers", strings.Join(n.peers, ",")}, args...)
	if n.Address != n.Listen {
		args = append(args, "--advertise", n.Address)
	}
	if n.host != nil {
		args = append(args, "--insecure") // the network has no way in
	}
	n.Process = n.rig.start(n.name, n.rig.command(n.host, program("sluice", n.Released), args...))
}

// Embed runs an application with the node embedded in it.
func (n *Node) Embed() {
	n.Worker = n.rig.startWorker(n.name, n.host, WorkerConfig{Servers: n.peers, Listen: n.Listen, DataDir: n.Dir})
	n.Process = n.Worker.Process
}

// Request makes an HTTP request of the node, and returns the body of a 200.
func (n *Node) Request(timeout time.Duration, method, path, body string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(n.rig.Context(), timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, "http://"+n.Listen+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	resp, err := n.rig.http.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s %s: %s: %s", method, path, resp.Status, answer)
	}
	return answer, err
}

// Status returns the node's status, or the zero status if it does not answer.
func (n *Node) Status() (status admin.Status) {
	if answer, err := n.Request(5*time.Second, "GET", "/v1/status", ""); err == nil {
		n.rig.Must(json.Unmarshal(answer, &status))
	}
	return status
}

// AwaitReady waits until the node has a leader and current rules.
func (n *Node) AwaitReady() {
	n.rig.Helper()
	n.rig.Await(n.name+" to be ready", func() bool {
		if !n.Running() {
			n.rig.Fatalf("%s is not running:\n%s", n.name, n.Output())
		}
		_, err := n.Request(5*time.Second, "GET", "/readyz", "")
		return err == nil
	})
}

// Rules returns the rules of the default namespace, once a leader confirms them.
func (n *Node) Rules() (current admin.Rules) {
	n.rig.Helper()
	n.rig.Await("the rules of "+n.name, func() bool {
		answer, err := n.Request(5*time.Second, "GET", "/v1/rules", "")
		if err != nil {
			return false
		}
		current = admin.Rules{}
		n.rig.Must(json.Unmarshal(answer, &current))
		return !current.Stale
	})
	return current
}
