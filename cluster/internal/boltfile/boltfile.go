// Package boltfile checks the structure of the Bolt file that holds Raft's log.
//
// Bolt trusts every page that it reads. One wrong bit can make it recurse for ever or
// allocate gigabytes, and a program cannot recover from either. Bolt's own check is no
// help, since it reads the pages the same way on a goroutine of its own. This package
// reads them without a memory map, and trusts no number in them.
package boltfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"hash/fnv"
	"io"
	"math"
)

// The buckets that raft-boltdb makes. The keys of logBucket are big-endian indexes.
const (
	stableBucket = "conf"
	logBucket    = "logs"
)

// State tells one commit of a file from another.
type State struct {
	Commit uint64 // Bolt's number for it, which only grows
	Stable uint32 // the checksum of the stable store
	// BadMeta says that one of the two meta pages is invalid. Bolt then opens the
	// commit of the other without a word, and that may be the older one.
	BadMeta bool
}

// Range is the log entries from First to Last, both included.
type Range struct{ First, Last uint64 }

// Whole covers every entry.
func Whole() Range { return Range{0, math.MaxUint64} }

// File is a Bolt file that nobody is writing.
type File struct {
	io.ReaderAt
	Size, PageSize int64
}

// Check checks the pages that Bolt visits to read or append some entries, or to use the
// stable store. For [Whole] it also checks that each page is either in use or free.
func (f File) Check(entries Range) (State, error) {
	m, badMeta, err := f.newestMeta()
	if err != nil {
		return State{}, err
	}
	if m.pages > uint64(f.Size/f.PageSize) {
		return State{}, fmt.Errorf("it is cut short: %d pages do not fit in %d bytes", m.pages, f.Size)
	}
	c := &checker{File: f, entries: entries, pages: m.pages, seen: map[uint64]bool{0: true, 1: true}}
	if err := c.buckets(m); err != nil {
		return State{}, err
	}
	if err := c.freeList(m.freeList); err != nil {
		return State{}, err
	}
	return State{Commit: m.commit, Stable: c.stableSum, BadMeta: badMeta}, nil
}

// PageSize returns the size of a file's pages, which is that of the machine that made it.
func PageSize(file io.ReaderAt) (int64, error) {
	for size := int64(1 << 10); size <= 1<<16; size *= 2 {
		if m, _, err := (File{ReaderAt: file, PageSize: size}).newestMeta(); err == nil && m.pageSize == size {
			return size, nil
		}
	}
	return 0, errors.New("it has no valid meta page")
}

type meta struct {
	root, freeList, pages, commit uint64
	pageSize                      int64
}

func (f File) newestMeta() (newest meta, bad bool, err error) {
	const sumAt = 56 // after the magic number, version, page size, flags, root bucket and the rest of meta
	valid := 0
	for id := range int64(2) {
		data := make([]byte, sumAt+8)
		if _, err := f.ReadAt(data, id*f.PageSize+headerSize); err != nil {
			return meta{}, true, fmt.Errorf("meta page %d: %w", id, err)
		}
		sum := fnv.New64a()
		_, _ = sum.Write(data[:sumAt])
		if sum.Sum64() != number64(data[sumAt:]) {
			continue
		}
		valid++
		m := meta{
			pageSize: int64(number32(data[8:])), root: number64(data[16:]),
			freeList: number64(data[32:]), pages: number64(data[40:]), commit: number64(data[48:]),
		}
		if m.commit >= newest.commit {
			newest = m
		}
	}
	if valid == 0 {
		return meta{}, true, errors.New("both meta pages are invalid")
	}
	return newest, valid < 2, nil
}

type checker struct {
	File
	entries   Range
	pages     uint64
	seen      map[uint64]bool
	stableSum uint32
}

func (c *checker) buckets(m meta) error {
	root, err := c.page(m.root)
	if err != nil {
		return err
	}
	buckets, err := root.elements()
	switch {
	case err != nil:
		return err
	case len(buckets) == 0 && m.commit <= 1: // Bolt has just made the file
		return nil
	case root.kind != leafPage || len(buckets) != 2 || string(buckets[0].key) != stableBucket || string(buckets[1].key) != logBucket:
		return errors.New("its buckets are not Raft's")
	}
	for _, b := range buckets {
		top, err := c.top(root, b)
		if err == nil {
			err = (&tree{checker: c, isLog: string(b.key) == logBucket}).walk(top)
		}
		if err != nil {
			return fmt.Errorf("bucket %s: %w", b.key, err)
		}
	}
	return nil
}

// top returns the first page of a bucket. A small bucket has it inside its own value.
func (c *checker) top(root *page, bucket element) (*page, error) {
	const bucketHeader = 16
	if bucket.flags != bucketFlag || bucket.valueSize < bucketHeader || bucket.valueSize > c.PageSize {
		return nil, errors.New("it is not a bucket")
	}
	value, err := root.read(bucket.valueAt, bucket.valueSize)
	if err != nil {
		return nil, err
	}
	if id := number64(value); id != 0 {
		return c.page(id)
	}
	inline := value[bucketHeader:]
	if len(inline) < headerSize {
		return nil, errors.New("it is cut short")
	}
	p := newPage(root.id, inline)
	p.size, p.inline = int64(len(inline)), true
	return p, nil
}

// page reads the start of a page, which must not have been met before.
func (c *checker) page(id uint64) (*page, error) {
	if id >= c.pages {
		return nil, fmt.Errorf("page %d is beyond the end", id)
	}
	head, start := make([]byte, c.PageSize), int64(id)*c.PageSize
	if _, err := c.ReadAt(head, start); err != nil {
		return nil, fmt.Errorf("page %d: %w", id, err)
	}
	span := uint64(number32(head[12:])) + 1
	if number64(head) != id || id+span > c.pages {
		return nil, fmt.Errorf("page %d has a wrong header", id)
	}
	for part := range span {
		if c.seen[id+part] {
			return nil, fmt.Errorf("page %d is used twice", id+part)
		}
		c.seen[id+part] = true
	}
	p := newPage(id, head)
	p.size = int64(span) * c.PageSize
	p.rest = io.NewSectionReader(c, start, p.size)
	return p, nil
}

// freeList checks the list's entries only in a check of the whole, since a running Bolt
// works from its copy in memory.
func (c *checker) freeList(id uint64) error {
	p, err := c.page(id)
	if err != nil {
		return fmt.Errorf("free list: %w", err)
	}
	count, at := uint64(p.count), int64(headerSize)
	if count == math.MaxUint16 { // the real count comes first
		count, at = number64(p.head[at:]), at+8
	}
	if p.kind != freeListPage || count > uint64(p.size-at)/8 {
		return errors.New("the free list has a wrong header")
	}
	if c.entries != Whole() {
		return nil
	}
	ids, err := p.read(at, int64(count)*8)
	if err != nil {
		return err
	}
	for ; len(ids) > 0; ids = ids[8:] {
		free := number64(ids)
		if free >= c.pages || c.seen[free] {
			return fmt.Errorf("the free list has page %d, which is not free", free)
		}
		c.seen[free] = true
	}
	if lost := c.pages - uint64(len(c.seen)); lost > 0 {
		return fmt.Errorf("%d pages are neither in use nor free", lost)
	}
	return nil
}

// tree walks the pages of one bucket, in the order of their keys.
type tree struct {
	*checker
	isLog bool
	last  []byte // the key of the last leaf element
}

func (t *tree) walk(p *page) error {
	elements, err := p.elements()
	if err != nil {
		return err
	}
	if len(elements) == 0 && !p.inline {
		return fmt.Errorf("page %d is empty", p.id)
	}
	for i, e := range elements {
		switch {
		case t.isLog && len(e.key) != 8, i > 0 && bytes.Compare(elements[i-1].key, e.key) >= 0:
			err = fmt.Errorf("page %d has a wrong key", p.id)
		case p.kind == leafPage:
			err = t.leaf(p, e)
		case t.covers(elements, i):
			var child *page
			if child, err = t.page(e.child); err == nil {
				err = t.walk(child)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// covers reports whether a search for any of the entries could lead to a branch's i-th child.
func (t *tree) covers(branch []element, i int) bool {
	if !t.isLog {
		return true
	}
	startsAfter := i > 0 && binary.BigEndian.Uint64(branch[i].key) > t.entries.Last
	endsBefore := i+1 < len(branch) && len(branch[i+1].key) == 8 && binary.BigEndian.Uint64(branch[i+1].key) <= t.entries.First
	return !startsAfter && !endsBefore
}

func (t *tree) leaf(p *page, e element) error {
	if e.flags != 0 || bytes.Compare(t.last, e.key) >= 0 {
		return fmt.Errorf("page %d has a wrong key", p.id)
	}
	t.last = e.key
	if t.isLog {
		return nil // each entry has a checksum of its own
	}
	value, err := p.read(e.valueAt, e.valueSize)
	t.stableSum = crc32.Update(t.stableSum, crc32.IEEETable, e.key)
	t.stableSum = crc32.Update(t.stableSum, crc32.IEEETable, value)
	return err
}
