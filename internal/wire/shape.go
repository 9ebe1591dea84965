package wire

import (
	"errors"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

var (
	errMalformed = errors.New("it is not a protocol buffer")
	errNotText   = errors.New("a string is not valid UTF-8")
)

// shape says where a message has strings, by the numbers of its fields.
//
// Protocol buffers refuse a string that is not UTF-8, but vtprotobuf's decoders
// do not look. Such a key or name would later fail a whole checkpoint or status
// answer, so every frame is checked before it is decoded.
type shape []fieldShape

type fieldShape struct {
	text    bool
	message shape
}

// shapeOf describes a message, which must not contain itself.
func shapeOf(message protoreflect.MessageDescriptor) shape {
	var s shape
	fields := message.Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		number := int(field.Number())
		for len(s) <= number {
			s = append(s, fieldShape{})
		}
		s[number].text = field.Kind() == protoreflect.StringKind
		if field.Kind() == protoreflect.MessageKind {
			s[number].message = shapeOf(field.Message())
		}
	}
	return s
}

// check refuses an encoded message that is malformed or has a string that is not UTF-8.
func (s shape) check(encoded []byte) error {
	for len(encoded) > 0 {
		number, kind, tagSize := protowire.ConsumeTag(encoded)
		// Our messages have no groups, and skipping one takes a deep recursion.
		if tagSize < 0 || number > protowire.MaxValidNumber || kind == protowire.StartGroupType {
			return errMalformed
		}
		encoded = encoded[tagSize:]
		size := protowire.ConsumeFieldValue(number, kind, encoded)
		if size < 0 {
			return errMalformed
		}
		if kind == protowire.BytesType && int(number) < len(s) {
			value, _ := protowire.ConsumeBytes(encoded)
			if err := s[number].check(value); err != nil {
				return err
			}
		}
		encoded = encoded[size:]
	}
	return nil
}

func (f fieldShape) check(value []byte) error {
	switch {
	case f.text && !utf8.Valid(value):
		return errNotText
	case f.message != nil:
		return f.message.check(value)
	}
	return nil
}
