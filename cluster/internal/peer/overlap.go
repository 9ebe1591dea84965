package peer

import "github.com/hashicorp/raft"

// skipCovered restates a call so that it starts within this node's log, whose oldest
// entry is first. Raft looks for the entry before a call's own only in the log and not
// in the snapshot, so it would refuse a repeated call whose answer was lost. The leader
// would then send the snapshot again, which drops entries that Raft goes on counting.
//
// The result is a call that the leader could have made itself, and Raft checks it as such.
func skipCovered(req *raft.AppendEntriesRequest, first uint64) {
	if req.PrevLogEntry == 0 || first <= req.PrevLogEntry || first-req.PrevLogEntry > uint64(len(req.Entries)) {
		return
	}
	skip := first - req.PrevLogEntry
	req.PrevLogEntry, req.PrevLogTerm, req.Entries = first, req.Entries[skip-1].Term, req.Entries[skip:]
}
