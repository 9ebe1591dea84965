package adminserver

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/rules"
)

// request reads query parameters, and keeps their mistakes for check.
type request struct {
	*http.Request
	unread url.Values
	err    error
}

func newRequest(r *http.Request) *request {
	query, err := url.ParseQuery(r.URL.RawQuery)
	return &request{Request: r, unread: query, err: err}
}

// check refuses bad parameters, and also unknown ones: a mistyped dry_run
// must not change the rules.
func (r *request) check() error {
	for _, name := range slices.Sorted(maps.Keys(r.unread)) {
		r.err = errors.Join(r.err, fmt.Errorf("unknown parameter %q", name))
	}
	if r.err != nil {
		return badInput{r.err}
	}
	return nil
}

func (r *request) text(name string) string {
	defer r.unread.Del(name)
	return r.unread.Get(name)
}

func parameter[T any](r *request, name, example string, parse func(string) (T, error)) (value T) {
	if !r.unread.Has(name) {
		return value
	}
	text := r.text(name)
	value, err := parse(text)
	if err != nil {
		r.err = errors.Join(r.err, fmt.Errorf("parameter %s is %q, and should be like %s", name, text, example))
	}
	return value
}

func (r *request) number(name string) uint64 {
	return parameter(r, name, "3", func(text string) (uint64, error) { return strconv.ParseUint(text, 10, 64) })
}

func (r *request) duration(name string) time.Duration {
	return parameter(r, name, "30m", rules.ParseDuration)
}

// change reads the options of a change, and checks all parameters.
func (r *request) change() (admin.Change, error) {
	change := admin.Change{
		Namespace: r.text("namespace"), Author: r.text("author"), Reason: r.text("reason"),
		DryRun:      parameter(r, "dry_run", "true", strconv.ParseBool),
		AllowEmpty:  parameter(r, "allow_empty", "true", strconv.ParseBool),
		RevertAfter: r.duration("revert_after"),
		RequestID:   r.text("request_id"),
	}
	if r.unread.Has("if_revision") {
		change.IfRevision = new(r.number("if_revision"))
	}
	return change, r.check()
}

func (r *request) body() ([]byte, error) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, badInput{fmt.Errorf("reading a body of at most %d MiB: %w", rules.MaxSize>>20, err)}
	}
	return body, nil
}
