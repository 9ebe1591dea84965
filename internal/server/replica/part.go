package replica

import (
	"errors"
	"fmt"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/sluice/sluice/internal/keys"
	"github.com/sluice/sluice/internal/server/replica/stored"
)

// part is one log entry of a checkpoint, known to be well formed.
type part struct {
	stored.Checkpoint // without its rules
	rules             []ruleChange
	entry             []byte
}

type ruleChange struct {
	Rule
	dropped bool
	budgets []byte // the whole message, or nil if it has no budgets
}

func parse(entry []byte) (*part, error) {
	p := &part{entry: entry}
	var head []byte
	err := walk(entry, func(f field) error {
		if f.number != fieldRules {
			head = append(head, f.whole...)
			return nil
		}
		r, err := parseRule(f.bytes)
		p.rules = append(p.rules, r)
		return err
	})
	if err = errors.Join(err, proto.Unmarshal(head, &p.Checkpoint)); err != nil {
		return nil, fmt.Errorf("a checkpoint is damaged: %w", err)
	}
	if p.GetVersion() != format {
		return nil, fmt.Errorf("a checkpoint has format %d, and this version reads format %d", p.GetVersion(), format)
	}
	return p, nil
}

func parseRule(message []byte) (r ruleChange, err error) {
	err = walk(message, func(f field) error {
		switch f.number {
		case fieldNamespace:
			r.Namespace = string(f.bytes)
		case fieldID:
			r.ID = f.value
		case fieldDropped:
			r.dropped = f.value != 0
		case fieldBudgets:
			r.budgets = message
			_, _, err := parseBudget(f.bytes)
			return err
		}
		return nil
	})
	return r, err
}

func parseBudget(message []byte) (key, state []byte, err error) {
	err = walk(message, func(f field) error {
		switch f.number {
		case fieldKey:
			key = f.bytes
		case fieldState:
			state = f.bytes
		}
		return nil
	})
	return key, state, err
}

func (r *ruleChange) putInto(table *keys.Table) {
	_ = walk(r.budgets, func(f field) error { // it was walked before
		if f.number == fieldBudgets {
			key, state, _ := parseBudget(f.bytes)
			table.Put(unsafe.String(unsafe.SliceData(key), len(key)), state) // Put copies the key
		}
		return nil
	})
}

// field is one field of an encoded message.
type field struct {
	number protowire.Number
	value  uint64 // of a number
	bytes  []byte // of a string or a message
	whole  []byte // with its tag
}

func walk(message []byte, visit func(field) error) error {
	for len(message) > 0 {
		number, kind, tag := protowire.ConsumeTag(message)
		if tag < 0 {
			return protowire.ParseError(tag)
		}
		f, n := field{number: number}, 0
		switch kind {
		case protowire.BytesType:
			f.bytes, n = protowire.ConsumeBytes(message[tag:])
		case protowire.VarintType:
			f.value, n = protowire.ConsumeVarint(message[tag:])
		case protowire.Fixed64Type:
			f.value, n = protowire.ConsumeFixed64(message[tag:])
		default:
			n = protowire.ConsumeFieldValue(number, kind, message[tag:])
		}
		if n < 0 {
			return protowire.ParseError(n)
		}
		f.whole, message = message[:tag+n], message[tag+n:]
		if err := visit(f); err != nil {
			return err
		}
	}
	return nil
}
