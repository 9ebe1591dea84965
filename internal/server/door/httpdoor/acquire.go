package httpdoor

import (
	"errors"
	"net/http"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/internal/httpfield"
	"github.com/sluice/sluice/internal/server/door"
)

// calls serves the routes that are twins of sluice.v1.Limiter's methods. An
// error is a gRPC status, and means that nothing was written.
type calls struct{ limiter *door.Limiter }

// acquireBody is also the body of a charge and of a usage call.
type acquireBody struct {
	Resource  string            `json:"resource"`
	Labels    map[string]string `json:"labels"`
	Count     int64             `json:"count"`
	Namespace string            `json:"namespace"`
	Priority  bool              `json:"priority"`
	Costs     counts            `json:"costs"`
	Limits    counts            `json:"limits"`
	Peek      bool              `json:"peek"`
	Requests  []acquireBody     `json:"requests"`
	TTL       ttl               `json:"ttl"`
	ID        string            `json:"id"`
}

func (b *acquireBody) message() *api.AcquireRequest {
	in := &api.AcquireRequest{
		Resource: b.Resource, Labels: b.Labels, Count: b.Count, Namespace: b.Namespace, Priority: b.Priority,
		Costs: b.Costs.given(), Limits: b.Limits.given(), Peek: b.Peek, Ttl: b.TTL.given, Id: b.ID,
	}
	for i := range b.Requests {
		in.Requests = append(in.Requests, b.Requests[i].message())
	}
	return in
}

func readAcquire(w http.ResponseWriter, r *http.Request) (*api.AcquireRequest, error) {
	var body acquireBody
	if err := read(w, r, &body, &body.Namespace, `{"resource": "checkout"}`); err != nil {
		return nil, err
	}
	if body.Requests != nil && len(body.Requests) == 0 && body.Resource == "" {
		return nil, invalid(errors.New("requests is empty"))
	}
	return body.message(), nil
}

func (c calls) acquire(w http.ResponseWriter, r *http.Request) error {
	in, err := readAcquire(w, r)
	if err != nil {
		return err
	}
	out, d, err := c.limiter.Acquire(r.Context(), in)
	if err != nil {
		return err
	}
	httpfield.AddRateLimit(w.Header(), &d)
	httpfield.SetRetryAfter(w.Header(), &d)
	code := http.StatusOK
	if !out.Allowed {
		code = http.StatusTooManyRequests
	}
	writeJSON(w, code, door.AnswerOf(out))
	return nil
}

func (c calls) charge(w http.ResponseWriter, r *http.Request) error {
	in, err := readAcquire(w, r)
	if err != nil {
		return err
	}
	out, err := c.limiter.Charge(r.Context(), in)
	if err != nil {
		return err
	}
	writeJSON(w, http.StatusOK, map[string]bool{"committed": out.Committed})
	return nil
}

func (c calls) usage(w http.ResponseWriter, r *http.Request) error {
	in, err := readAcquire(w, r)
	if err != nil {
		return err
	}
	out, err := c.limiter.Usage(r.Context(), in)
	if err != nil {
		return err
	}
	writeJSON(w, http.StatusOK, door.UsageAnswerOf(out))
	return nil
}
