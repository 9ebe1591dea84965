package httpflow_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/flow/httpflow"
	"github.com/sluice/sluice/internal/server/door/doortest"
)

// thirdParty stands in for the network.
type thirdParty func() (*http.Response, error)

func (f thirdParty) RoundTrip(*http.Request) (*http.Response, error) { return f() }

func answers(status int, body io.Reader) thirdParty {
	return func() (*http.Response, error) {
		return &http.Response{StatusCode: status, Body: io.NopCloser(body)}, nil
	}
}

func fails(err error) thirdParty { return func() (*http.Response, error) { return nil, err } }

// call makes a request and reads the whole response.
func call(ctx context.Context, rt http.RoundTripper, body io.Reader) error {
	resp, err := rt.RoundTrip(httptest.NewRequestWithContext(ctx, "POST", "http://API.example/v1", body))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	return err
}

type closeWatcher struct {
	io.Reader
	closed bool
}

func (c *closeWatcher) Close() error { c.closed = true; return nil }

func TestTransportPacesCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctl, err := flow.New(doortest.New(t, "rules: [{resource: api.example, limit: 4/s, mode: throttling}]").Ctl.Rules())
		if err != nil {
			t.Fatal(err)
		}
		start := time.Now()
		var sent []int64
		rt := httpflow.Transport(ctl, thirdParty(func() (*http.Response, error) {
			sent = append(sent, time.Since(start).Milliseconds())
			return &http.Response{StatusCode: 200, Body: http.NoBody}, nil
		}))
		for range 3 {
			if err := call(t.Context(), rt, nil); err != nil {
				t.Fatal(err)
			}
		}
		hurried, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		body := &closeWatcher{Reader: strings.NewReader("unsent")}
		if err := call(hurried, rt, body); !errors.Is(err, flow.ErrRefused) || !body.closed {
			t.Errorf("with a deadline before its turn: %v, body closed: %v", err, body.closed)
		}
		if want := []int64{0, 250, 500}; !slices.Equal(sent, want) {
			t.Errorf("sent at %v ms, want %v", sent, want)
		}
	})
}

func TestTransportHoldsASlotUntilTheBodyEnds(t *testing.T) {
	ctl := doortest.New(t, "rules: [{resource: api.example, limit: 1, mode: concurrency}]").Ctl
	rt := httpflow.Transport(ctl, answers(200, strings.NewReader("text")))
	resp, err := rt.RoundTrip(httptest.NewRequest("GET", "http://api.example/", nil))
	if err != nil {
		t.Fatal(err)
	}
	if err := call(t.Context(), rt, nil); !errors.Is(err, flow.ErrRefused) {
		t.Errorf("while the body is open: %v", err)
	}
	_ = resp.Body.Close()
	if err := call(t.Context(), rt, nil); err != nil {
		t.Errorf("after it was closed: %v", err)
	}
}

func TestWhatTheTransportTellsABreaker(t *testing.T) {
	for name, c := range map[string]struct {
		base thirdParty
		want flow.Reason
	}{
		"404":         {answers(404, http.NoBody), flow.ReasonNone},
		"502":         {answers(502, http.NoBody), flow.ReasonBreaker},
		"no answer":   {fails(io.ErrUnexpectedEOF), flow.ReasonBreaker},
		"broken body": {answers(200, iotest.ErrReader(io.ErrUnexpectedEOF)), flow.ReasonBreaker},
		"cancelled":   {fails(context.Canceled), flow.ReasonNone},
	} {
		ctl := doortest.New(t, trips+"rules: [{resource: api.example, limit: 1, mode: concurrency}]").Ctl
		for range 2 {
			_ = call(t.Context(), httpflow.Transport(ctl, c.base), nil)
		}
		if d := ctl.Try(t.Context(), flow.Request{Resource: "api.example"}); d.Reason != c.want {
			t.Errorf("%s: the next call's reason is %v, want %v", name, d.Reason, c.want)
		}
	}
}
