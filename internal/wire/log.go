package wire

import (
	"iter"
	"slices"
	"sort"
	"sync"
	"unsafe"

	"github.com/sluice/sluice/internal/limit"
)

const (
	// LogBytes bounds a log. It holds about 200,000 records with keys of 16 bytes.
	LogBytes = 16 << 20

	pageRecords = 512
	recordBytes = int(unsafe.Sizeof(packed{}))
)

// Record is a change to one budget that every node must count exactly once.
type Record struct {
	Key, Once string
	Terms     limit.Terms
	Change
}

// Change is the part of a record that has no text.
type Change struct {
	Seq   uint64 // its place in the log
	Rule  uint64
	Count int64 // negative when given back
	At    int64 // on the ledger's clock
	Until int64 // after which it no longer affects its budget

	// A grant names the message that asked for it, and the stream that carried that.
	Asked    uint64
	Stream   uint16
	ByLeader bool

	Durable bool // it is kept until a checkpoint has it
	Cost    bool
	Banned  bool
	Warmth  float32

	// AskedAgain is for a stand-in's grant that counts as the leader's. It is how far
	// after Asked the message is that asked the stand-in.
	AskedAgain uint32
}

// NewRecord returns the record of tokens for an instant on the ledger's clock.
func NewRecord(rule *limit.Rule, key string, terms limit.Terms, at, count int64) Record {
	horizon := rule.For(key, terms).Horizon
	if rule.Durable {
		horizon = max(horizon, rule.Params.Horizon, rule.Params.Window, Second) // a key's override may end
	}
	return Record{Key: key, Terms: terms, Change: Change{Rule: rule.ID, Count: count, At: at, Until: at + horizon, Durable: rule.Durable}}
}

// Ban makes it the record of a ban that began at its instant.
func (c *Change) Ban(rule *limit.Rule) { c.Banned, c.Until = true, c.At+int64(rule.Ban) }

// Last makes it a cost that is kept until a checkpoint has it. Under a short bucket or
// queue, a debt and the use of a grant outlast the rule's horizon.
func (c *Change) Last(p *limit.Params) {
	const longest = 3600 * Second
	if !c.Durable && !p.Windowed() {
		c.Cost, c.Durable, c.Until = true, true, c.At+longest
	}
}

// DebtUntil is when a bucket or a queue has paid for a cost, or 0 for any other record.
func (c *Change) DebtUntil(p *limit.Params) int64 {
	if !c.Cost || p.Windowed() || p.Count <= 0 {
		return 0
	}
	return c.At + int64(min(float64(c.Count)*p.Interval(), limit.Forever))
}

// Origin is how far a leader must have counted its client to know of the change.
func (c *Change) Origin() uint64 {
	if c.ByLeader {
		return c.Asked
	}
	return c.Seq
}

// Fill writes the record into an entry.
func (r *Record) Fill(e *Entry) {
	e.Seq, e.Rule, e.Key, e.Terms, e.Once = r.Seq, r.Rule, r.Key, string(r.Terms), r.Once
	e.Count, e.At, e.Warmth, e.Cost, e.Banned = r.Count, r.At, float64(r.Warmth), r.Cost, r.Banned
	if r.ByLeader {
		e.Asked = r.Asked
	}
}

// Log is what one client was granted, spent or gave back, in order, for as long
// as some node may not know of it: a record of a checkpointed rule until it is
// committed, and any other until it has expired. The client keeps it, and a
// stand-in keeps a copy.
//
// It is bounded and holds no pointers. The zero value is empty.
type Log struct {
	// Lost counts the records of checkpointed rules that a full log has dropped.
	Lost uint64

	pages []*page
	bytes int
	spare sync.Pool // of *page
}

type page struct {
	records []packed
	text    []byte
	// Of its records: the first instant at which all that are not durable have
	// expired, and the same and the highest origin for those that are.
	briefUntil, durableUntil int64
	origin                   uint64
}

type packed struct {
	Change
	text             uint32
	key, terms, once uint16
}

// Bytes is the memory that the records take.
func (l *Log) Bytes() int { return l.bytes }

// Last is the place of the newest record, or 0.
func (l *Log) Last() uint64 {
	if len(l.pages) == 0 {
		return 0
	}
	return l.pages[len(l.pages)-1].last()
}

// Append adds a record, whose Seq is not below that of the one before. It copies the text.
func (l *Log) Append(r *Record) {
	if len(l.pages) == 0 || len(l.pages[len(l.pages)-1].records) == pageRecords {
		p, _ := l.spare.Get().(*page)
		if p == nil {
			p = new(page)
		}
		l.pages = append(l.pages, p)
	}
	l.bytes += l.pages[len(l.pages)-1].add(r)
}

// Amend adds tokens that were spent at an instant to the record at a place, and
// reports whether the log still has it.
func (l *Log) Amend(seq uint64, at, count int64) bool {
	i, j := l.search(seq - 1)
	if i == len(l.pages) || l.pages[i].records[j].Seq != seq {
		return false
	}
	r := &l.pages[i].records[j]
	r.Count, r.At = r.Count+count, max(r.At, at)
	return true
}

// search finds the first record after a place.
func (l *Log) search(seq uint64) (page, record int) {
	page = sort.Search(len(l.pages), func(i int) bool { return l.pages[i].last() > seq })
	if page < len(l.pages) {
		records := l.pages[page].records
		record = sort.Search(len(records), func(j int) bool { return records[j].Seq > seq })
	}
	return page, record
}

// After yields the records after a place. Their text holds until the log next changes.
func (l *Log) After(seq uint64) iter.Seq[Record] {
	return func(yield func(Record) bool) {
		for i, j := l.search(seq); i < len(l.pages); i, j = i+1, 0 {
			for p := l.pages[i]; j < len(p.records); j++ {
				if !yield(p.record(j)) {
					return
				}
			}
		}
	}
}

// Trim drops what has expired, and what is committed now that a leader has
// committed the client's messages up to a place. It works a page at a time, so
// some such records stay a little longer.
func (l *Log) Trim(now int64, committed uint64) {
	l.pages = slices.DeleteFunc(l.pages, func(p *page) bool {
		brief := p.briefUntil > now
		durable := p.durableUntil > now && p.origin > committed
		switch {
		case !brief && !durable:
			l.release(p)
			return true
		case !brief && p.briefUntil != 0:
			l.keep(p, true)
		case !durable && p.durableUntil != 0:
			l.keep(p, false)
		}
		return false
	})
}

// Shrink drops the oldest records until the log has at most the given size. Those
// of rules with short windows go first, since they matter for seconds only.
func (l *Log) Shrink(bytes int) {
	for l.bytes > bytes {
		i := slices.IndexFunc(l.pages[:len(l.pages)-1], func(p *page) bool { return p.briefUntil != 0 })
		if i >= 0 && l.pages[i].durableUntil != 0 {
			l.keep(l.pages[i], true)
			continue
		}
		if i < 0 {
			i = 0
			l.Lost += uint64(len(l.pages[0].records))
		}
		l.release(l.pages[i])
		l.pages = slices.Delete(l.pages, i, i+1)
	}
}

// keep leaves in a page only its durable records, or only the others.
func (l *Log) keep(p *page, durable bool) {
	var kept page
	for j := range p.records {
		if r := p.record(j); r.Durable == durable {
			kept.add(&r)
		}
	}
	l.bytes += kept.size() - p.size()
	*p = kept
}

func (l *Log) release(p *page) {
	l.bytes -= p.size()
	*p = page{records: p.records[:0], text: p.text[:0]}
	l.spare.Put(p)
}

func (p *page) last() uint64 { return p.records[len(p.records)-1].Seq }

func (p *page) size() int { return len(p.records)*recordBytes + len(p.text) }

// add returns by how many bytes the page grew.
func (p *page) add(r *Record) int {
	before := p.size()
	p.records = append(p.records, packed{r.Change, uint32(len(p.text)), uint16(len(r.Key)), uint16(len(r.Terms)), uint16(len(r.Once))})
	p.text = append(append(append(p.text, r.Key...), r.Terms...), r.Once...)
	if r.Durable {
		p.durableUntil, p.origin = max(p.durableUntil, r.Until), max(p.origin, r.Origin())
	} else {
		p.briefUntil = max(p.briefUntil, r.Until)
	}
	return p.size() - before
}

func (p *page) record(j int) Record {
	r := &p.records[j]
	text := view(p.text[r.text:])
	key, terms := int(r.key), int(r.key)+int(r.terms)
	return Record{Key: text[:key], Terms: limit.Terms(text[key:terms]), Once: text[terms : terms+int(r.once)], Change: r.Change}
}

// view is bytes as a string, which holds only while they do not change.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// Text holds the strings of a message that is being built, so that the message
// can be sent while the log that they came from changes.
type Text struct{ bytes []byte }

// Reset ends the life of every string that Own has returned.
func (t *Text) Reset() { t.bytes = t.bytes[:0] }

// Own moves an entry's strings into the text.
func (t *Text) Own(e *Entry) {
	for _, s := range [...]*string{&e.Key, &e.Terms, &e.Once} {
		t.bytes = append(t.bytes, *s...)
		*s = view(t.bytes[len(t.bytes)-len(*s):])
	}
}
