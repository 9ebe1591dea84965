package replica

import (
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/sluice/sluice/internal/server/replica/stored"
)

const (
	format = 1

	// A checkpoint is cut into entries of about partSize. One budget is never cut,
	// and the largest, a full sliding log, is about as large.
	partSize = 512 << 10
)

// The fields of checkpoint.proto that hold budgets. A checkpoint may have a
// million, so they are written and read in place and not as messages.
const (
	fieldRules = 3

	fieldNamespace = 1
	fieldID        = 2
	fieldDropped   = 3
	fieldBudgets   = 4

	fieldKey   = 1
	fieldState = 2
)

// Writer cuts a checkpoint into log entries.
type Writer struct {
	head  stored.Checkpoint
	emit  func(entry []byte) error
	rules []byte // of the present entry
	size  int    // of its clients
	err   error
}

// NewWriter begins the checkpoint of an instant. Emit gets each entry, and must not
// keep it. With a batch number other than 0 the entries count whole or not at all.
func NewWriter(now int64, batch uint64, emit func(entry []byte) error) *Writer {
	return &Writer{head: stored.Checkpoint{Version: format, Now: now, Batch: batch}, emit: emit}
}

// Secret proposes the cluster's secret.
func (w *Writer) Secret(secret []byte) { w.head.Secret = secret }

// Drop forgets a rule's budgets.
func (w *Writer) Drop(r Rule) {
	w.addRule(protowire.AppendVarint(protowire.AppendTag(r.begin(nil), fieldDropped, protowire.VarintType), 1))
}

// Budgets stores states by key. An empty state forgets its key.
func (w *Writer) Budgets(r Rule, states iter.Seq2[string, []byte]) {
	rule := r.begin(nil)
	bare := len(rule)
	for key, state := range states {
		rule = protowire.AppendTag(rule, fieldBudgets, protowire.BytesType)
		rule = protowire.AppendVarint(rule, uint64(2+protowire.SizeBytes(len(key))+protowire.SizeBytes(len(state))))
		rule = protowire.AppendString(protowire.AppendTag(rule, fieldKey, protowire.BytesType), key)
		rule = protowire.AppendBytes(protowire.AppendTag(rule, fieldState, protowire.BytesType), state)
		if len(w.rules)+len(rule) >= partSize {
			w.addRule(rule)
			rule = rule[:bare]
		}
		if w.err != nil {
			return
		}
	}
	if len(rule) > bare {
		w.addRule(rule)
	}
}

func (r Rule) begin(b []byte) []byte {
	b = protowire.AppendString(protowire.AppendTag(b, fieldNamespace, protowire.BytesType), r.Namespace)
	return protowire.AppendFixed64(protowire.AppendTag(b, fieldID, protowire.Fixed64Type), r.ID)
}

func (w *Writer) addRule(rule []byte) {
	w.rules = protowire.AppendBytes(protowire.AppendTag(w.rules, fieldRules, protowire.BytesType), rule)
	w.flushIfFull()
}

// Client stores a client.
func (w *Writer) Client(c *stored.Client) {
	w.head.Clients = append(w.head.Clients, c)
	w.size += proto.Size(c)
	w.flushIfFull()
}

func (w *Writer) flushIfFull() {
	if len(w.rules)+w.size >= partSize {
		w.flush(w.head.GetBatch() != 0)
	}
}

// Close emits the last entry, and returns the first error.
func (w *Writer) Close() error {
	w.flush(false)
	return w.err
}

func (w *Writer) flush(more bool) {
	w.head.More = more
	if w.err == nil {
		w.rules, w.err = proto.MarshalOptions{}.MarshalAppend(w.rules, &w.head)
	}
	if w.err == nil {
		w.err = w.emit(w.rules)
	}
	w.rules, w.size, w.head.Clients = w.rules[:0], 0, nil
}
