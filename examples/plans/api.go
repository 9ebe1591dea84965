package main

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/sluice/sluice/flow"
)

type api struct {
	ctl *flow.Controller
	db  *customers
}

func newAPI(ctl *flow.Controller, db *customers) http.Handler {
	a := api{ctl, db}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /records", a.signedIn(a.records))
	mux.HandleFunc("GET /usage", a.signedIn(a.usage))
	mux.HandleFunc("POST /upgrade", a.signedIn(a.upgrade))
	return mux
}

// signedIn believes a header, where a real API would check a credential.
func (a api) signedIn(handle func(http.ResponseWriter, *http.Request, customer)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c, ok := a.db.get(r.Header.Get("X-Customer"))
		if !ok {
			http.Error(w, "X-Customer names no customer", http.StatusUnauthorized)
			return
		}
		handle(w, r, c)
	}
}

// records costs one call under the rate, and n records under the day and the month.
func (a api) records(w http.ResponseWriter, r *http.Request, c customer) {
	n, err := strconv.ParseInt(r.FormValue("n"), 10, 32)
	if err != nil || n < 1 {
		http.Error(w, "n must be a number of records", http.StatusBadRequest)
		return
	}
	req := c.request()
	req.Costs = map[string]int64{"records": n}
	switch d := a.ctl.Try(r.Context(), req); {
	case d.Allowed:
		defer d.Done(nil)
		fmt.Fprintf(w, "%d records\n", n)
	case d.Reason == flow.ReasonTooLarge:
		http.Error(w, fmt.Sprintf("your plan has only %v for %s", d.Limit(), d.Rule), http.StatusForbidden)
	default:
		w.Header().Set("Retry-After", fmt.Sprintf("%.0f", math.Ceil(d.RetryAfter.Seconds())))
		http.Error(w, "you have used up "+d.Rule, http.StatusTooManyRequests)
	}
}

type allowance struct {
	Limit     string    `json:"limit"`
	Used      int64     `json:"used"`
	Remaining int64     `json:"remaining"`
	ResetsAt  time.Time `json:"resets_at"`
}

// usage spends nothing, so a dashboard may ask as often as it likes.
func (a api) usage(w http.ResponseWriter, r *http.Request, c customer) {
	budgets, err := a.ctl.Usage(r.Context(), c.request())
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	byRule := map[string]allowance{}
	for _, u := range budgets {
		byRule[u.Rule] = allowance{u.Limit.String(), u.Used, u.Remaining, u.ResetsAt.UTC()}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(byRule) // fails only if the caller has gone
}

// upgrade tells Sluice nothing. The next request names the new plan, and the
// customer's count goes on under its limits.
func (a api) upgrade(w http.ResponseWriter, _ *http.Request, c customer) {
	c.plan = "pro"
	a.db.put(c)
	fmt.Fprintln(w, "you are on the plan pro")
}
