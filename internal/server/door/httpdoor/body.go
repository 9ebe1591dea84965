package httpdoor

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/sluice/sluice/internal/limit"
)

// maxBody leaves room for the longest ticket and its costs.
const maxBody = 64 << 10

var errTooLarge = fmt.Errorf("the body is over the limit of %d bytes", maxBody)

// read fills body from a request. The namespace points into body, and may also
// be given in the query.
func read(w http.ResponseWriter, r *http.Request, body any, namespace *string, example string) error {
	data, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return errTooLarge
	}
	if err != nil {
		return invalid(fmt.Errorf("reading the body: %w", err))
	}
	if err := decode(data, body, example); err != nil {
		return invalid(err)
	}
	if err := readQuery(r.URL.RawQuery, namespace); err != nil {
		return invalid(err)
	}
	return nil
}

// decode refuses unknown fields, since a misspelt "labels" would otherwise put
// every user on one budget without a word.
func decode(data []byte, body any, example string) error {
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(data, []byte("\ufeff"))))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(body)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if wrong.Field == "" {
			return fmt.Errorf("the body: got %s, want an object", wrong.Value)
		}
		return fmt.Errorf("%s: got %s, want %s", wrong.Field, wrong.Value, wrong.Type)
	}
	if errors.Is(err, errTTL) || errors.Is(err, errWhole) {
		return err
	}
	if err != nil {
		return fmt.Errorf("the body must be JSON such as %s: %w", example, err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return errors.New("the body goes on after its JSON object")
	}
	return nil
}

// readQuery refuses every parameter but the namespace, since one that was
// ignored, such as peek=true, would spend what the caller did not mean to.
func readQuery(raw string, namespace *string) error {
	if raw == "" {
		return nil
	}
	query, err := url.ParseQuery(raw)
	if err != nil {
		return fmt.Errorf("the query: %w", err)
	}
	for name, values := range query {
		if name != "namespace" {
			return fmt.Errorf("unknown parameter %.64q; all but the namespace goes in the body", name)
		}
		for _, value := range values {
			if value == "" {
				continue
			}
			if *namespace != "" && *namespace != value {
				return fmt.Errorf("the namespace is given both as %.64q and as %.64q", *namespace, value)
			}
			*namespace = value
		}
	}
	return nil
}

// counts are costs or limits. A null is one that is not given: as a zero it
// would refund a whole estimate, or refuse a customer who has no limit of their own.
type counts map[string]*whole

func (c counts) given() map[string]int64 {
	if c == nil {
		return nil
	}
	given := make(map[string]int64, len(c))
	for name, count := range c {
		if count != nil {
			given[name] = int64(*count)
		}
	}
	return given
}

// whole is an integer in JSON. It may be spelt 1200.0 or 1.2e3, as a float is in many languages.
type whole int64

func (w *whole) UnmarshalJSON(data []byte) error {
	// A float holds every count that is in range exactly.
	n, err := strconv.ParseFloat(string(data), 64)
	if err != nil || n != math.Trunc(n) || math.Abs(n) > 1<<53 {
		return fmt.Errorf("%w, not %.64s", errWhole, data)
	}
	*w = whole(n)
	return nil
}

var errWhole = fmt.Errorf("a cost or limit must be a whole number from 0 to %d", int64(limit.MaxCount))

// ttl is a duration in JSON. A bare number is refused, as its unit would be a guess.
type ttl struct{ given *durationpb.Duration }

var errTTL = errors.New(`ttl must be a string such as "30s" or "5m"`)

func (t *ttl) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	var text string
	if json.Unmarshal(data, &text) == nil {
		if d, err := time.ParseDuration(text); err == nil {
			t.given = durationpb.New(d)
			return nil
		}
	}
	return fmt.Errorf("%w, not %.64s", errTTL, data)
}

func invalid(err error) error { return status.Error(codes.InvalidArgument, err.Error()) }
