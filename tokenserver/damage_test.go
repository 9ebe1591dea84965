package tokenserver

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testrig/damage"
)

var damageSeeds = flag.Uint64("damage-seeds", 3, "how many ways to damage each stored file")

// storedNode returns the directory of a stopped node that has a snapshot, a log after
// it, and a limit of 6.
func storedNode(t *testing.T) string {
	dir := t.TempDir()
	node := single(t, Config{DataDir: dir, Rules: perHour(5)})
	var backup bytes.Buffer
	noError(t, node.Admin().Backup(patient(t), &backup))
	noError(t, node.Admin().Restore(patient(t), &backup))
	must(node.PushRules(patient(t), perHour(6)))(t)
	noError(t, node.Close())
	return dir
}

func TestNoDamagedFileReachesTheApplication(t *testing.T) {
	original := storedNode(t)
	files := must(damage.Files(original))(t)
	if len(files) < 6 {
		t.Fatalf("the directory has only %v", files)
	}
	for _, file := range files {
		for seed := range *damageSeeds {
			for _, running := range []bool{false, true} {
				t.Run(fmt.Sprintf("%s seed %d running %v", filepath.Base(file), seed, running), func(t *testing.T) {
					dir := t.TempDir()
					noError(t, os.CopyFS(dir, os.DirFS(original)))
					if running {
						node := single(t, Config{DataDir: dir})
						t.Log(must(damage.File(filepath.Join(dir, file), seed))(t))
						pushOrStop(t, node, 7)
						pushOrStop(t, node, 6)
						noError(t, node.Close())
						if err := node.Err(); err != ErrClosed { //nolint:errorlint // a failure does not wrap it
							errorSays(t, err, "is damaged")
							return
						}
					} else {
						t.Log(must(damage.File(filepath.Join(dir, file), seed))(t))
					}
					startsWholeOrNot(t, dir)
				})
			}
		}
	}
}

func pushOrStop(t *testing.T, node *Node, limit int) {
	ctx, cancel := context.WithCancel(patient(t))
	defer cancel()
	defer context.AfterFunc(node.life, cancel)()
	if _, err := node.PushRules(ctx, perHour(limit)); err != nil {
		eventually(t, "the node stops after "+err.Error(), func() bool { return node.Err() != nil })
	}
}

func startsWholeOrNot(t *testing.T, dir string) {
	logger, _ := newLog(t)
	node, err := Start(Config{Listen: "127.0.0.1:0", DataDir: dir, Logger: logger})
	if err != nil {
		if !strings.Contains(err.Error(), "which is newer") { // a flipped bit can raise the label's format
			errorSays(t, err, "is damaged")
		}
		return
	}
	defer node.Close()
	noError(t, node.WaitReady(patient(t)))
	if got := limitOf(node.Controller().Rules()); got != 6 {
		t.Fatalf("the node started with a limit of %d", got)
	}
}

func TestANodeWhoseLogIsDestroyedGoesOnAsAClient(t *testing.T) {
	dirs := map[string]string{}
	nodes := trio(t, func(_ int, c *Config) {
		c.DataDir, c.Rules = t.TempDir(), perHour(5)
		dirs[c.Listen] = c.DataDir
	})
	broken := nodes[0]
	path := filepath.Join(dirs[broken.Addr()], "raft.db")
	if err := os.Truncate(path, 0); err != nil {
		t.Skip("a mapped file cannot be cut here: ", err)
	}
	select {
	case <-broken.Done():
	case <-time.After(patience):
		t.Fatal("the node did not stop")
	}
	errorSays(t, broken.Err(), "is damaged: raft.db")

	eventually(t, "the others take a push", func() bool {
		_, err := nodes[1].PushRules(patient(t), perHour(7))
		return err == nil
	})
	eventually(t, "the stopped node's controller has the new rule from the new leader", func() bool {
		return limitOf(broken.Controller().Rules()) == 7 && !broken.Controller().Stats().Cluster.Fallback
	})
}

// Neither its Peers nor its welcome named the nodes that joined it.
func TestAFounderWithNoPeersGoesOnAsAClientOfThoseThatJoined(t *testing.T) {
	founder := single(t, Config{Rules: perHour(5), HeartbeatTimeout: 400 * time.Millisecond})
	joining := Config{Peers: []string{founder.Addr()}, HeartbeatTimeout: 400 * time.Millisecond}
	other := single(t, joining)
	single(t, joining)
	eventually(t, "three voters", func() bool { return len(other.voters()) == 3 })
	sent := func() uint64 { return founder.Controller().Stats().Cluster.Messages }
	before := sent()
	eventually(t, "the founder's link has had time to hear of them", func() bool { return sent() >= before+3 })
	founder.fail(errors.New("its disk has failed"))

	eventually(t, "the others take a push", func() bool {
		_, err := other.PushRules(patient(t), perHour(7))
		return err == nil
	})
	eventually(t, "the founder's controller has the new rule from the new leader", func() bool {
		return limitOf(founder.Controller().Rules()) == 7 && !founder.Controller().Stats().Cluster.Fallback
	})
}
