package replay

import (
	"io"
	"slices"
	"strings"
	"time"
)

const (
	columnTime     = "t_us"
	columnResource = "resource"
	columnCount    = "count"
	columnPriority = "prioritized"
	columnKey      = "key"
	columnDuration = "duration_us"
	columnFailed   = "failed"
)

// row is one request of a trace.
type row struct {
	at, duration     time.Duration
	resource, key    string
	count            int
	priority, failed bool
	labels           map[string]string // reused for the next row
}

// column stores the cells of one column in a row.
type column struct {
	index int
	name  string
	store func(cell string) error
}

// trace turns a table into requests in order of time.
type trace struct {
	*table
	columns []column
	ignored []string
	row     row
}

// openTrace reads the header. A column named after one of the labels gives that label.
func openTrace(r io.Reader, labels []string) (*trace, error) {
	tab, err := openTable(r)
	if err != nil {
		return nil, err
	}
	t := &trace{table: tab, row: row{labels: map[string]string{}}}
	for i, title := range tab.header {
		name, store := t.storeFor(strings.TrimSpace(title), labels)
		switch {
		case store != nil && t.has(name):
			return nil, t.errorf("the column %q appears twice", name)
		case store != nil:
			t.columns = append(t.columns, column{i, name, store})
		case !slices.Contains([]string{"", "allowed", "wait_us"}, name):
			t.ignored = append(t.ignored, title)
		}
	}
	return t, nil
}

func (t *trace) storeFor(title string, labels []string) (name string, store func(string) error) {
	r := &t.row
	switch name = fold(title); name {
	case columnTime:
		return name, into(&r.at, parseMicros)
	case columnResource:
		return name, into(&r.resource, parseText)
	case columnCount:
		return name, into(&r.count, parseCount)
	case columnPriority:
		return name, into(&r.priority, parseFlag)
	case columnKey:
		return name, into(&r.key, parseText)
	case columnDuration:
		return name, into(&r.duration, parseMicros)
	case columnFailed:
		return name, into(&r.failed, parseFlag)
	}
	at := slices.Index(labels, title)
	if at < 0 {
		at = slices.IndexFunc(labels, func(label string) bool { return fold(label) == name })
	}
	if at < 0 {
		return name, nil
	}
	return labels[at], func(cell string) (err error) {
		r.labels[labels[at]], err = parseText(cell)
		return err
	}
}

func into[T any](field *T, parse func(string) (T, error)) func(string) error {
	return func(cell string) (err error) {
		*field, err = parse(cell)
		return err
	}
}

func (t *trace) has(name string) bool {
	return slices.ContainsFunc(t.columns, func(c column) bool { return c.name == name })
}

// nextRow returns the next request, valid until the following call, or io.EOF.
func (t *trace) nextRow() (*row, error) {
	cells, err := t.next()
	if err != nil {
		return nil, err
	}
	previous := t.row.at
	clear(t.row.labels)
	t.row = row{labels: t.row.labels}
	for _, c := range t.columns {
		cell := cells[c.index]
		if cell == "" && c.index != t.timeAt {
			continue
		}
		if err := c.store(cell); err != nil {
			return nil, t.errorf("%s %.40q %w", c.name, cell, err)
		}
	}
	if t.row.at < previous {
		return nil, t.errorf("t_us %d is before the previous row's %d; sort the trace by t_us", t.row.at.Microseconds(), previous.Microseconds())
	}
	if t.row.key != "" {
		t.row.labels[columnKey] = t.row.key // for rules that match on a label of this name
	}
	t.row.count = max(t.row.count, 1)
	return &t.row, nil
}
