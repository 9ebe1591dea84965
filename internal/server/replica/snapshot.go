package replica

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"slices"
)

const largestPart = 64 << 20

// Snapshot returns the store, to be written while it goes on changing.
//
// Nothing is copied, so a budget may be written as a later checkpoint left it.
// That is safe because a checkpoint holds whole states and not differences: the
// log entries after the snapshot bring every budget to the same state either way.
func (s *Store) Snapshot() io.WriterTo {
	s.mu.Lock()
	defer s.mu.Unlock()
	return &contents{now: s.now, secret: s.secret, tables: maps.Clone(s.tables), clients: maps.Clone(s.clients), staged: slices.Clone(s.staged)}
}

// WriteTo writes entries that hold everything, each after its length in four
// bytes, and then a length of zero.
func (c *contents) WriteTo(w io.Writer) (int64, error) {
	out := bufio.NewWriter(w)
	var written int64
	write := func(entry []byte) error {
		written += 4 + int64(len(entry))
		_, _ = out.Write(binary.BigEndian.AppendUint32(nil, uint32(len(entry)))) // the next write repeats an error
		_, err := out.Write(entry)
		return err
	}
	writer := NewWriter(c.now, 0, write)
	writer.Secret(c.secret)
	for _, r := range c.rules() {
		writer.Budgets(r, c.tables[r].All())
	}
	for _, client := range c.clientList() {
		writer.Client(client)
	}
	if err := writer.Close(); err != nil {
		return written, err
	}
	for _, p := range c.staged {
		_ = write(p.entry) // Flush repeats an error
	}
	_ = write(nil)
	return written, out.Flush()
}

// Restore replaces the store with a snapshot, reading no further than its end.
// After an error the store is as it was.
func (s *Store) Restore(r io.Reader) error {
	restored := NewStore()
	for {
		var size uint32
		if err := binary.Read(r, binary.BigEndian, &size); err != nil {
			return fmt.Errorf("the ledger's snapshot is cut short: %w", err)
		}
		if size == 0 {
			break
		}
		if size > largestPart {
			return fmt.Errorf("the ledger's snapshot is damaged: it has a part of %d bytes", size)
		}
		entry := make([]byte, size)
		if _, err := io.ReadFull(r, entry); err != nil {
			return fmt.Errorf("the ledger's snapshot is cut short: %w", err)
		}
		if err := restored.Apply(entry); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.contents = restored.contents
	s.version++
	s.restores++
	return nil
}
