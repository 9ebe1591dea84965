package state

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
)

const snapshotVersion = 1

// A snapshot is a line of JSON for this header, one for each revision, and
// then the ledger's own bytes.
type snapshotHeader struct {
	Version   int `json:"sluice_state"`
	Revisions int `json:"revisions"`
}

type snapshot struct {
	catalog Catalog
	ledger  io.WriterTo
	fault   error
}

// Snapshot returns the whole state, which later entries do not change.
// That of a stopped machine cannot be written.
func (m *Machine) Snapshot() io.WriterTo {
	catalog, _ := m.Catalog()
	return snapshot{catalog, m.ledger.Snapshot(), m.Fault()}
}

func (s snapshot) WriteTo(w io.Writer) (int64, error) {
	if s.fault != nil {
		return 0, s.fault
	}
	lines := []any{nil}
	for _, namespace := range s.catalog.Namespaces() {
		for _, r := range s.catalog[namespace] {
			lines = append(lines, r)
		}
	}
	lines[0] = snapshotHeader{Version: snapshotVersion, Revisions: len(lines) - 1}
	var written int64
	for _, line := range lines {
		data, err := json.Marshal(line)
		if err != nil {
			return written, err
		}
		n, err := w.Write(append(data, '\n'))
		if written += int64(n); err != nil {
			return written, err
		}
	}
	n, err := s.ledger.WriteTo(w)
	return written + n, err
}

// Restore replaces the whole state with a snapshot. If that cannot be read,
// the rules stay as they were.
func (m *Machine) Restore(snapshot io.Reader) error {
	r := bufio.NewReader(snapshot)
	catalog, err := readCatalog(r)
	if err == nil {
		err = m.ledger.Restore(r)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	m.update(func() { m.catalog = catalog })
	return nil
}

func readCatalog(r *bufio.Reader) (Catalog, error) {
	var header snapshotHeader
	if err := readLine(r, &header); err != nil {
		return nil, err
	}
	if header.Version != snapshotVersion {
		return nil, fmt.Errorf("a snapshot has version %d and this program reads version %d: upgrade this node", header.Version, snapshotVersion)
	}
	catalog := Catalog{}
	for range header.Revisions {
		revision := new(Revision)
		if err := readLine(r, revision); err != nil {
			return nil, err
		}
		catalog[revision.Namespace] = append(catalog[revision.Namespace], revision)
	}
	return catalog, nil
}

func readLine(r *bufio.Reader, into any) error {
	line, err := r.ReadBytes('\n')
	if err == nil {
		err = json.Unmarshal(line, into)
	}
	if err != nil {
		return fmt.Errorf("a snapshot is damaged: %w", err)
	}
	return nil
}
