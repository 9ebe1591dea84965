package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sluice/sluice/cluster/internal/boltfile"
	"github.com/sluice/sluice/internal/host"
)

const (
	labelFile    = "node.json"
	logFile      = "raft.db"
	sealFile     = "raft.crc"
	snapshotsDir = "snapshots" // named by Raft
	contentFile  = "state.bin" // in each snapshot's directory, also named by Raft
)

// label is the content of labelFile. Every future format must keep its first field.
type label struct {
	Format int    `json:"format"`
	ID     string `json:"id"`
}

// Exists reports whether a node has used dir.
func Exists(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, labelFile))
	return err == nil
}

func (s *Store) openDir(name string, salvage bool) error {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return s.explain(err)
	}
	labelled, err := s.readLabel()
	if err != nil {
		return err
	}
	if err := s.openLog(labelled != "", salvage); err != nil {
		return err
	}
	if err := s.identify(name, labelled); err != nil {
		return err
	}
	snapshot, err := s.openSnapshots()
	if err != nil {
		return err
	}
	if err := s.Log.load(snapshot); err != nil {
		return s.explain(err)
	}
	return s.forgetHalfFounding(snapshot)
}

// forgetHalfFounding clears the term of a node that stopped between the two writes of
// Raft's bootstrap. With a term it could never found a cluster again. It has no votes
// to remember, since Raft's calls reach only a node that has a cluster.
func (s *Store) forgetHalfFounding(snapshot uint64) error {
	term, _ := s.db.GetUint64([]byte(keyTerm)) // 0 if not found
	if entries, _ := s.Log.After(0); term == 0 || s.cluster != "" || entries > 0 || snapshot > 0 {
		return nil
	}
	if err := s.db.SetUint64([]byte(keyTerm), 0); err != nil {
		return s.explain(err)
	}
	return nil
}

// readLabel returns the node's ID, or "" in a new directory.
func (s *Store) readLabel() (string, error) {
	data, err := os.ReadFile(filepath.Join(s.dir, labelFile))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", fmt.Errorf("cannot read data directory %s: %w", s.dir, err)
	}
	var l label
	err = json.Unmarshal(data, &l)
	switch {
	case l.Format > host.Format:
		return "", fmt.Errorf("data directory %s has format %d, which is newer than this version's %d: "+
			"run the newer version", s.dir, l.Format, host.Format)
	case err != nil:
		return "", s.damaged("%s: %w", labelFile, err)
	case l.Format < 1 || l.ID == "":
		return "", s.damaged("%s lacks its format or id", labelFile)
	}
	s.labelled = l.Format
	s.RaiseFormat(l.Format)
	return l.ID, nil
}

func (s *Store) openLog(labelled, salvage bool) error {
	path := filepath.Join(s.dir, logFile)
	info, err := os.Stat(path)
	switch {
	case err == nil && info.Size() > 0:
		var sealed *boltfile.State
		if labelled {
			sealed = readSeal(s.dir)
		}
		if err := inspect(path, sealed); err != nil && (!salvage || !errors.Is(err, errLostCommit)) {
			return s.explain(err)
		}
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return s.explain(err)
	case labelled:
		return s.damaged("%s is missing or empty", logFile) // Bolt would start a new one
	}
	db, err := openBolt(s.dir)
	if err != nil {
		if info, _ := os.Stat(path); !labelled && info != nil && info.Size() < int64(4*os.Getpagesize()) {
			_ = os.Remove(path) // Bolt's first pages did not fit, and the rest would pass for damage
		}
		return s.explain(err)
	}
	s.db, s.close, s.check = db, db.Close, db.Check
	return nil
}

// identify loads or makes the node's ID. The label is written last, so a directory
// that has one must have all the rest.
func (s *Store) identify(name, labelled string) error {
	id, _ := s.db.Get([]byte(keyNode)) // empty if not found
	cluster, _ := s.db.Get([]byte(keyCluster))
	readers, _ := s.db.Get([]byte(keyReaders))
	s.Readers.load(readers)
	s.ID, s.cluster = string(id), string(cluster)
	switch {
	case labelled == "" && s.cluster != "":
		return s.damaged("%s is missing", labelFile)
	case labelled == "":
		s.ID = newID(name)
		if err := s.db.Set([]byte(keyNode), []byte(s.ID)); err != nil {
			return s.explain(err)
		}
		if err := s.writeLabel(); err != nil {
			return s.explain(err)
		}
	case labelled != s.ID:
		return s.damaged("%s and %s are not of the same node", labelFile, logFile)
	case name != "" && name != Name(s.ID):
		return fmt.Errorf("data directory %s belongs to node %q, not %q", s.dir, Name(s.ID), name)
	}
	return nil
}

func (s *Store) labelSpoiled() bool {
	data, err := os.ReadFile(filepath.Join(s.dir, labelFile))
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	var l label
	return json.Unmarshal(data, &l) != nil || l != label{s.Format(), s.ID}
}

func (s *Store) writeLabel() error {
	s.labelled = s.Format()
	path := filepath.Join(s.dir, labelFile)
	f, err := os.Create(path + ".tmp")
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(f).Encode(label{s.labelled, s.ID}), f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Rename(f.Name(), path); err != nil {
		return err
	}
	dir, err := os.Open(s.dir)
	if err != nil {
		return err
	}
	_ = dir.Sync() // not every system can sync a directory
	return dir.Close()
}
