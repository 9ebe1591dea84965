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

	// These go before the name of a unit, or of a rule.
	costPrefix    = "cost."
	settledPrefix = "settled."
	limitPrefix   = "limit."
)

// row is one request of a trace.
type row struct {
	at, duration     time.Duration
	resource, key    string
	count            int
	priority, failed bool

	// The maps are reused for the next row.
	labels                 map[string]string
	costs, settled, limits map[string]int64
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
	settles bool // a column has true costs
	row     row
}

// openTrace reads the header. A column named after a label gives that label.
func openTrace(r io.Reader, needs *needs) (*trace, error) {
	tab, err := openTable(r)
	if err != nil {
		return nil, err
	}
	t := &trace{table: tab, row: row{labels: map[string]string{}, costs: map[string]int64{}, settled: map[string]int64{}, limits: map[string]int64{}}}
	for i, title := range tab.header {
		name, store := t.storeFor(strings.TrimSpace(title), needs)
		switch {
		case store != nil && t.has(name):
			return nil, t.errorf("the column %q appears twice", name)
		case store != nil:
			t.columns = append(t.columns, column{i, name, store})
			t.settles = t.settles || strings.HasPrefix(name, settledPrefix)
		case !slices.Contains([]string{"", "allowed", "wait_us"}, name):
			t.ignored = append(t.ignored, title)
		}
	}
	return t, nil
}

func (t *trace) storeFor(title string, needs *needs) (name string, store func(string) error) {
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
	if label, ok := named(title, "", needs.labels); ok {
		return label, intoMap(r.labels, label, parseText)
	}
	if unit, ok := named(title, costPrefix, needs.units); ok {
		return costPrefix + unit, intoMap(r.costs, unit, parseAmount)
	}
	if unit, ok := named(title, settledPrefix, append([]string{columnCount}, needs.units...)); ok {
		return settledPrefix + unit, intoMap(r.settled, unit, parseAmount)
	}
	if rule, ok := named(title, limitPrefix, needs.rules); ok {
		return limitPrefix + rule, intoMap(r.limits, rule, parseAmount)
	}
	return name, nil
}

// named finds the name that a title has after a prefix. One in the same case comes first.
func named(title, prefix string, names []string) (string, bool) {
	at := slices.IndexFunc(names, func(name string) bool { return prefix+name == title })
	if at < 0 {
		at = slices.IndexFunc(names, func(name string) bool { return fold(prefix+name) == fold(title) })
	}
	if at < 0 {
		return "", false
	}
	return names[at], true
}

func intoMap[T any](m map[string]T, key string, parse func(string) (T, error)) func(string) error {
	return func(cell string) (err error) {
		m[key], err = parse(cell)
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
	clear(t.row.costs)
	clear(t.row.settled)
	clear(t.row.limits)
	t.row = row{labels: t.row.labels, costs: t.row.costs, settled: t.row.settled, limits: t.row.limits}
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
