package httpflow

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/admitted"
	"github.com/sluice/sluice/internal/tokens"
)

// Transport returns a RoundTripper that sends through base the requests that
// ctl admits, after their wait where a rule queues. A nil base means
// http.DefaultTransport. The resource is the URL's host in lower case, with its
// port if it has one, unless [Resource] names another.
//
// A refused request is not sent, and its error matches [flow.ErrRefused].
// Concurrency slots are held until the response's body is read to its end or
// closed. A 5xx status or an error counts as a failure for breakers, unless the
// caller cancelled the request.
func Transport(ctl *flow.Controller, base http.RoundTripper, opts ...Option) http.RoundTripper {
	if base == nil {
		base = http.DefaultTransport
	}
	t := &transport{ctl: ctl, base: base, config: newConfig(opts)}
	if t.resource == nil {
		t.resource = func(r *http.Request) string { return strings.ToLower(r.URL.Host) }
	}
	return t
}

type transport struct {
	ctl  *flow.Controller
	base http.RoundTripper
	*config
}

func (t *transport) RoundTrip(r *http.Request) (resp *http.Response, err error) {
	req, reader := t.request(r)
	defer reader.release()
	req.Resource, req.Outbound = t.resource(r), true
	d := t.decide(r.Context(), req)
	if !d.Allowed {
		if r.Body != nil {
			_ = r.Body.Close() // a RoundTripper must, also when it sends nothing
		}
		return nil, d.Err()
	}
	body := &watchedBody{decision: d, outcome: errFailed}
	defer func() {
		if resp == nil || resp.Body == nil || resp.Body == http.NoBody {
			body.end(err)
		}
	}()
	if t.costs != nil {
		r = r.WithContext(admitted.Outbound(r.Context(), d))
	}
	if resp, err = t.base.RoundTrip(r); err != nil {
		return nil, err
	}
	if resp.Request == nil {
		resp.Request = r
	}
	if t.blocker != nil {
		t.blocker.obey(r.Context(), t.ctl, req, resp)
	}
	if resp.StatusCode < http.StatusInternalServerError {
		body.outcome = nil
	}
	if resp.Body == nil || resp.Body == http.NoBody {
		return resp, nil
	}
	body.ReadCloser = resp.Body
	if upgraded, ok := resp.Body.(io.Writer); ok { // after 101 Switching Protocols
		resp.Body = struct {
			io.ReadCloser
			io.Writer
		}{body, upgraded}
	} else {
		resp.Body = body
	}
	return resp, nil
}

func (t *transport) decide(ctx context.Context, req flow.Request) flow.Decision {
	if t.blocker != nil {
		if d, paused := t.blocker.refusal(t.ctl, req); paused {
			return d
		}
	}
	return t.ctl.Acquire(ctx, req)
}

// CloseIdleConnections lets http.Client's method of that name reach base.
func (t *transport) CloseIdleConnections() {
	(&http.Client{Transport: t.base}).CloseIdleConnections()
}

// watchedBody ends a decision when the response ends.
type watchedBody struct {
	io.ReadCloser
	decision flow.Decision
	outcome  error // by the status alone
	once     sync.Once
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) {
		b.end(nil)
	} else if err != nil {
		b.end(err)
	}
	return n, err
}

func (b *watchedBody) Close() error {
	b.end(nil)
	return b.ReadCloser.Close()
}

func (b *watchedBody) end(err error) {
	switch {
	case err == nil:
		err = b.outcome
	case errors.Is(err, context.Canceled):
		err = tokens.ErrNoOutcome
	}
	b.once.Do(func() { b.decision.Done(err) })
}
