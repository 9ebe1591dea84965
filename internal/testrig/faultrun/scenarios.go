//go:build unix

package main

// scenario is a script that does harm to a fleet, and says what must hold.
type scenario struct {
	name, title string
	place       place
	play        func(*trial)
	partitions  bool // it needs network namespaces
	released    bool // it needs the last release
}

func scenarios() []scenario {
	return []scenario{
		{name: "failover", place: othersPlace, title: "3,000 calls a second through crashes and a change of limit", play: failover},
		{name: "leader-killed", place: sharedPlace, title: "Leader killed", play: leaderKilled},
		{name: "leader-paused", place: sharedPlace, title: "Leader paused for 5 s", play: leaderPaused},
		{name: "leader-slow", place: sharedPlace, title: "Leader answering 80 ms late for 5 s", play: leaderSlow},
		{name: "leader-partitioned", place: sharedPlace, title: "Leader cut off from its peers for 6 s", play: leaderPartitioned, partitions: true},
		{name: "quorum-lost", place: sharedPlace, title: "Quorum lost for 20 s", play: quorumLost},
		{name: "all-killed", place: sharedPlace, title: "All servers killed, and restarted after 5 s", play: allKilled},
		{name: "clients-cut-short", place: sharedPlace, title: "Two clients cut off for 3 s, less than hold", play: clientsCutShort, partitions: true},
		{name: "clients-cut-long", place: sharedPlace, title: "Two clients cut off for 11 s, longer than hold", play: clientsCutLong, partitions: true},
		{name: "rolling-restart", place: sharedPlace, title: "Rolling restart with SIGTERM", play: rollingRestart},
		{name: "embedded-killed", place: othersPlace, title: "Three embedded nodes, the leading application killed", play: embeddedKilled},
		{name: "quota-leader-killed", place: othersPlace, title: "1000/h half spent, leader killed", play: quotaLeaderKilled},
		{name: "quota-all-killed", place: othersPlace, title: "1000/h half spent, all servers killed", play: quotaAllKilled},
		{name: "quota-sigterm", place: othersPlace, title: "1000/h half spent, leader stopped with SIGTERM", play: quotaTerminated},
		{name: "busy-client-killed", place: othersPlace, title: "The busiest client killed, and its traffic moved", play: busyClientKilled},
		{name: "quota-new-clients", place: othersPlace, title: "1000/h used up, all clients replaced, leader killed", play: quotaNewClients},
		{name: "embedded-replaced", place: othersPlace, title: "20 embedded nodes replaced in quarters, with empty disks", play: embeddedReplaced},

		{name: "key-failover", place: othersPlace, title: "One key on 100/h and 50 clients, leader killed", play: keyFailover},
		{name: "keys-leader-killed", place: keysPlace, title: "Leader killed", play: keysThrough(killLeader)},
		{name: "keys-quorum-lost", place: keysPlace, title: "Leader and a follower killed for 20 s", play: keysThrough(loseQuorum)},
		{name: "keys-followers-killed", place: keysPlace, title: "Both followers killed", play: keysThrough(killFollowers)},
		{name: "keys-leader-paused", place: keysPlace, title: "Leader paused", play: keysThrough(pauseLeader)},
		{name: "keys-leader-slow", place: keysPlace, title: "Leader answering 80 ms late", play: keysThrough(delayLeader)},
		{name: "keys-leader-stutters", place: keysPlace, title: "Leader stopped for 80 ms in every 200", play: keysThrough(stutterLeader)},
		{name: "keys-leader-cut-off", place: keysPlace, title: "Leader cut off with half the clients", play: keysThrough(cutLeaderOff), partitions: true},
		{name: "keys-all-killed", place: keysPlace, title: "All servers killed", play: keysThrough(killAll)},
		{name: "small-limits", place: othersPlace, title: "20/s among 200 clients, with no quorum and then no node", play: smallLimits},
		{name: "large-counts", place: othersPlace, title: "A refused call of a huge count at each of 16 clients, then all servers killed", play: largeCounts},
		{name: "spent-at-a-door", place: othersPlace, title: "900/30d used up, leader paused, 900 more asked at a follower", play: spentAtADoor},
		{name: "many-keys-outage", place: othersPlace, title: "A client sees many new keys while all servers are down", play: manyKeysInOutage},
		{name: "many-keys-restore", place: othersPlace, title: "A backup of many keys restored under load", play: manyKeysRestored},

		{name: "upgrade-leader-first", place: upgradePlace, title: "Upgrade from the release, the leader first", play: upgrade(0), released: true},
		{name: "upgrade-leader-second", place: upgradePlace, title: "Upgrade from the release, the leader second", play: upgrade(1), released: true},
		{name: "upgrade-leader-last", place: upgradePlace, title: "Upgrade from the release, the leader last", play: upgrade(2), released: true},
	}
}
