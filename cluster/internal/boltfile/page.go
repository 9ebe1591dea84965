package boltfile

import (
	"encoding/binary"
	"fmt"
	"io"
)

// A page of Bolt's format 2 has a header (id, kind, count, further pages), a table of
// count elements, and then each element's key and value in turn, with no gaps.
const (
	headerSize  = 16
	elementSize = 16
	maxKeySize  = 256 // far above the keys of Raft and of the store

	branchPage   = 0x01
	leafPage     = 0x02
	freeListPage = 0x10
	bucketFlag   = 0x01
)

// Bolt writes numbers in the machine's own byte order.
func number32(b []byte) uint32 { return binary.NativeEndian.Uint32(b) }
func number64(b []byte) uint64 { return binary.NativeEndian.Uint64(b) }

type page struct {
	id          uint64
	kind, count uint16
	size        int64       // with its further pages
	head        []byte      // its first bytes
	rest        io.ReaderAt // all of it; nil if inline
	inline      bool        // it is a bucket's value, and head is all of it
}

func newPage(id uint64, head []byte) *page {
	return &page{id: id, head: head, kind: binary.NativeEndian.Uint16(head[8:]), count: binary.NativeEndian.Uint16(head[10:])}
}

func (p *page) read(at, size int64) ([]byte, error) {
	switch end := at + size; {
	case end > p.size:
		return nil, fmt.Errorf("page %d points beyond its end", p.id)
	case end <= int64(len(p.head)):
		return p.head[at:end], nil
	}
	data := make([]byte, size)
	if _, err := p.rest.ReadAt(data, at); err != nil {
		return nil, fmt.Errorf("page %d: %w", p.id, err)
	}
	return data, nil
}

type element struct {
	key []byte

	child uint64 // in a branch

	flags              uint32 // in a leaf
	valueAt, valueSize int64
}

// elements reads the table of a branch or a leaf. Since there are no gaps, a wrong
// count, position or size shows as an element that does not start where the last ended.
func (p *page) elements() ([]element, error) {
	if p.kind != leafPage && (p.kind != branchPage || p.inline) {
		return nil, fmt.Errorf("page %d is of the wrong kind", p.id)
	}
	table, err := p.read(headerSize, int64(p.count)*elementSize)
	if err != nil {
		return nil, err
	}
	elements, next := make([]element, p.count), headerSize+int64(len(table))
	for i := range elements {
		e, row := &elements[i], table[i*elementSize:]
		if p.kind == leafPage {
			e.flags, e.valueSize = number32(row), int64(number32(row[12:]))
			row = row[4:]
		} else {
			e.child = number64(row[8:])
		}
		keyAt, keySize := headerSize+int64(i)*elementSize+int64(number32(row)), int64(number32(row[4:]))
		if keyAt != next || keySize > maxKeySize {
			return nil, fmt.Errorf("page %d has a wrong table", p.id)
		}
		if e.key, err = p.read(keyAt, keySize); err != nil {
			return nil, err
		}
		e.valueAt = keyAt + keySize
		next = e.valueAt + e.valueSize
	}
	if next > p.size || p.inline && next != p.size {
		return nil, fmt.Errorf("page %d has a wrong table", p.id)
	}
	return elements, nil
}
