//go:build unix

package faultrig

import (
	"fmt"
	"os/exec"
	"strings"
)

// network is hosts on a bridge, with no route out. The bridge has a namespace of
// its own, the hub, so nothing is changed in the machine's. No namespace has a
// name: each vanishes with its processes, however the run ends.
type network struct {
	hub   *host
	hosts []*host
}

// host is a network namespace. The nil host is the machine's own.
type host struct {
	pid int // of the process that holds it open
	ip  string
}

const subnet = "10.74.10."

func (h *host) namespace() string { return fmt.Sprintf("/proc/%d/ns/net", h.pid) }

func (h *host) command(program string, args ...string) *exec.Cmd {
	if h == nil {
		return exec.Command(program, args...)
	}
	// nsenter replaces itself with the program, so signals reach it.
	return exec.Command("nsenter", append([]string{"--net=" + h.namespace(), program}, args...)...)
}

// Isolate gives each node and client that is made from now on a host of its
// own, so that they can be cut apart. See [CanIsolate].
func (r *Rig) Isolate() {
	r.Must(CanIsolate())
	hub := r.namespace(subnet + "1")
	r.ip(hub, "link add hub type bridge", "address add "+hub.ip+"/24 dev hub", "link set hub up")
	r.network = &network{hub: hub}
}

func (r *Rig) namespace(ip string) *host {
	holder := exec.Command("cat")
	holder.SysProcAttr = newNamespace()
	input, err := holder.StdinPipe()
	r.Must(err)
	r.Must(holder.Start())
	r.Cleanup(func() {
		_ = input.Close()
		_ = holder.Wait()
	})
	return &host{pid: holder.Process.Pid, ip: ip}
}

func (r *Rig) newHost() *host {
	n := r.network
	if n == nil {
		return nil
	}
	number := len(n.hosts) + 2
	h := r.namespace(fmt.Sprint(subnet, number))
	n.hosts = append(n.hosts, h)
	r.ip(n.hub,
		fmt.Sprintf("link add veth%d type veth peer name eth0 netns %d", number, h.pid),
		fmt.Sprintf("link set veth%d master hub up", number))
	r.ip(h, "address add "+h.ip+"/24 dev eth0", "link set eth0 up", "link set lo up")
	return h
}

func (r *Rig) ip(on *host, lines ...string) {
	r.configure(on, strings.Join(lines, "\n"), "ip", "-batch", "-")
}

func (r *Rig) configure(on *host, input, program string, args ...string) {
	cmd := on.command(program, args...)
	cmd.Stdin = strings.NewReader(input + "\n")
	if out, err := cmd.CombinedOutput(); err != nil {
		r.Fatalf("%s: %v: %s", program, err, out)
	}
}

// Member is a node or a worker.
type Member interface{ home() *host }

// Cut makes the bridge drop all packets between the nodes and the others, both
// ways and in silence, until heal is called.
func (r *Rig) Cut(nodes Cluster, others ...Member) (heal func()) {
	if r.network == nil {
		r.Fatalf("Cut needs Isolate")
	}
	var here, there []string
	for _, n := range nodes {
		here = append(here, n.host.ip)
	}
	for _, m := range others {
		there = append(there, m.home().ip)
	}
	hub, table := r.network.hub, r.name("cut")
	r.configure(hub, fmt.Sprintf(`table bridge %s {
		chain forward {
			type filter hook forward priority 0
			ip saddr { %[2]s } ip daddr { %[3]s } drop
			ip saddr { %[3]s } ip daddr { %[2]s } drop
		}
	}`, table, strings.Join(here, ", "), strings.Join(there, ", ")), "nft", "-f", "-")
	return func() { r.configure(hub, "delete table bridge "+table, "nft", "-f", "-") }
}
