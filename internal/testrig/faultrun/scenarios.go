//go:build unix

package main

// scenario is a script that does harm to a fleet, and says what must hold.
type scenario struct {
	name, title string
	play        func(*trial)
	partitions  bool // it needs network namespaces
}

func scenarios() []scenario {
	return []scenario{
		{name: "failover", title: "3,000 calls a second through crashes and a change of limit", play: failover},
		{name: "leader-killed", title: "Leader killed", play: leaderKilled},
		{name: "leader-paused", title: "Leader paused for 5 s", play: leaderPaused},
		{name: "leader-slow", title: "Leader answering 80 ms late for 5 s", play: leaderSlow},
		{name: "leader-partitioned", title: "Leader cut off from its peers for 6 s", play: leaderPartitioned, partitions: true},
		{name: "quorum-lost", title: "Quorum lost for 20 s", play: quorumLost},
		{name: "all-killed", title: "All servers killed, and restarted after 5 s", play: allKilled},
		{name: "clients-cut-short", title: "Two clients cut off for 3 s, less than hold", play: clientsCutShort, partitions: true},
		{name: "clients-cut-long", title: "Two clients cut off for 11 s, longer than hold", play: clientsCutLong, partitions: true},
		{name: "rolling-restart", title: "Rolling restart with SIGTERM", play: rollingRestart},
		{name: "embedded-killed", title: "Three embedded nodes, the leading application killed", play: embeddedKilled},
		{name: "quota-leader-killed", title: "1000/h half spent, leader killed", play: quotaLeaderKilled},
		{name: "quota-all-killed", title: "1000/h half spent, all servers killed", play: quotaAllKilled},
		{name: "quota-sigterm", title: "1000/h half spent, leader stopped with SIGTERM", play: quotaTerminated},
		{name: "busy-client-killed", title: "The busiest client killed, and its traffic moved", play: busyClientKilled},
		{name: "quota-new-clients", title: "1000/h used up, all clients replaced, leader killed", play: quotaNewClients},
		{name: "embedded-replaced", title: "20 embedded nodes replaced in quarters, with empty disks", play: embeddedReplaced},
	}
}
