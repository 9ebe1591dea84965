package replay

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxRowBytes    = 1 << 20
	maxHeaderLine  = 50 // titles and blank lines may stand above the header
	separators     = ",;\t|"
	readAheadBytes = 8 << 10 // two default bufio buffers
)

// table reads the rows of a CSV file whose header has the time column.
type table struct {
	header  []string
	timeAt  int // index of the time column
	source  *meter
	csv     *csv.Reader
	skipped int // lines before the CSV reader's first
	line    int // of the latest row
}

// meter counts the bytes read, and stops a row that never ends.
type meter struct {
	io.Reader
	total, rowStart int64
}

func (m *meter) Read(p []byte) (int, error) {
	if m.total-m.rowStart > maxRowBytes+readAheadBytes {
		return 0, errors.New("the row is longer than 1 MiB; is a closing quote missing?")
	}
	n, err := m.Reader.Read(p)
	m.total += int64(n)
	return n, err
}

func openTable(r io.Reader) (*table, error) {
	t := &table{source: &meter{Reader: r}}
	text := bufio.NewReader(transform.NewReader(t.source, unicode.BOMOverride(transform.Nop)))
	first := ""
	for t.line < maxHeaderLine {
		line, err := text.ReadString('\n')
		t.line++
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, t.errorf("%w", err)
		}
		line = strings.TrimRight(line, "\r\n")
		if strings.Contains(line, "\r") {
			return nil, t.errorf("lines end in a bare carriage return; save the trace with LF or CRLF line ends")
		}
		if separator, ok := t.takeHeader(line); ok {
			t.csv, t.skipped = newCSV(text, separator), t.line
			return t, nil
		}
		if first == "" {
			first = strings.TrimSpace(line)
		}
		if err != nil {
			break
		}
	}
	if first == "" {
		return nil, errors.New("the trace is empty; it needs a header with the column t_us")
	}
	return nil, fmt.Errorf("the trace has no header with the column t_us (arrival time in microseconds); it begins %.60q", first)
}

func newCSV(r io.Reader, separator rune) *csv.Reader {
	c := csv.NewReader(r)
	c.Comma, c.FieldsPerRecord, c.ReuseRecord = separator, -1, true
	c.TrimLeadingSpace = separator != '\t' // it would swallow empty cells
	return c
}

// takeHeader looks for the separator that makes the time a column of this line.
func (t *table) takeHeader(line string) (separator rune, ok bool) {
	for _, separator := range separators {
		names, _ := newCSV(strings.NewReader(line), separator).Read()
		if at := slices.IndexFunc(names, isTimeColumn); at >= 0 {
			t.header, t.timeAt = names, at
			return separator, true
		}
	}
	return 0, false
}

// fold makes "T_US" and " t us" the same column name.
func fold(name string) string {
	words := strings.FieldsFunc(name, func(r rune) bool { return strings.ContainsRune(" \t\u00a0_-", r) })
	return strings.ToLower(strings.Join(words, "_"))
}

func isTimeColumn(name string) bool { return fold(name) == columnTime }

// next returns the trimmed cells of the next row that is not blank or a comment,
// one for each column, or io.EOF. They are valid until the following call.
func (t *table) next() ([]string, error) {
	for {
		t.source.rowStart = t.source.total
		cells, err := t.csv.Read()
		if err != nil {
			return nil, t.readError(err)
		}
		line, _ := t.csv.FieldPos(0)
		t.line = t.skipped + line
		filled := 0
		for i := range cells {
			if cells[i] = strings.TrimSpace(cells[i]); cells[i] != "" {
				filled = i + 1
			}
		}
		// A comment needs its space, or a spreadsheet's #N/A would drop a row unseen.
		if filled == 0 || (t.timeAt == 0 && strings.HasPrefix(cells[0]+" ", "# ")) {
			continue
		}
		if filled > len(t.header) || (len(cells) < len(t.header) && strings.Join(t.header[len(cells):], "") != "") {
			return nil, t.errorf("%d cells, but the header has %d columns", len(cells), len(t.header))
		}
		return cells, nil
	}
}

func (t *table) readError(err error) error {
	if errors.Is(err, io.EOF) {
		return io.EOF
	}
	if parse, ok := errors.AsType[*csv.ParseError](err); ok {
		t.line = t.skipped + parse.StartLine
		return t.errorf("%w", parse.Err)
	}
	return fmt.Errorf("after line %d: %w", t.line, err)
}

func (t *table) errorf(format string, args ...any) error {
	return fmt.Errorf("line %d: %w", t.line, fmt.Errorf(format, args...))
}
