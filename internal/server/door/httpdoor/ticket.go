package httpdoor

import (
	"net/http"

	"github.com/sluice/sluice/api"
)

const ticketExample = `{"ticket": "..."}`

func (c calls) done(w http.ResponseWriter, r *http.Request) error {
	var body struct {
		Ticket    string `json:"ticket"`
		Namespace string `json:"namespace"`
		Costs     counts `json:"costs"`
		Count     *int64 `json:"count"`
		Failed    bool   `json:"failed"`
		Cancel    bool   `json:"cancel"`
	}
	if err := read(w, r, &body, &body.Namespace, ticketExample); err != nil {
		return err
	}
	out, err := c.limiter.Done(r.Context(), &api.DoneRequest{
		Ticket: body.Ticket, Namespace: body.Namespace,
		Costs: body.Costs.given(), Count: body.Count, Failed: body.Failed, Cancel: body.Cancel,
	})
	if err != nil {
		return err
	}
	writeJSON(w, http.StatusOK, map[string]bool{"committed": out.Committed, "was_open": out.WasOpen})
	return nil
}

func (c calls) renew(w http.ResponseWriter, r *http.Request) error {
	var body struct {
		Ticket    string `json:"ticket"`
		Namespace string `json:"namespace"`
		TTL       ttl    `json:"ttl"`
	}
	if err := read(w, r, &body, &body.Namespace, ticketExample); err != nil {
		return err
	}
	out, err := c.limiter.Renew(r.Context(), &api.RenewRequest{Ticket: body.Ticket, Namespace: body.Namespace, Ttl: body.TTL.given})
	if err != nil {
		return err
	}
	writeJSON(w, http.StatusOK, map[string]any{"ticket": out.Ticket, "ttl_ms": out.TtlMs})
	return nil
}
