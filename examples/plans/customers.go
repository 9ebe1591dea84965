package main

import (
	"fmt"
	"sync"

	"github.com/sluice/sluice/flow"
)

const (
	customerCount = 50_000
	contractCount = 30_000
)

type customer struct {
	id, plan, zone string
	contract       int64 // the records a month that were negotiated, or 0
}

// request describes a call of the customer to Sluice, which stores nothing of a
// customer but what they have used.
func (c customer) request() flow.Request {
	req := flow.Request{Resource: "api", Labels: map[string]string{"customer": c.id, "plan": c.plan, "tz": c.zone}}
	if c.contract > 0 {
		req.Limits = map[string]int64{"records-month": c.contract}
	}
	return req
}

// customers stands in for the application's database.
type customers struct {
	mu   sync.Mutex
	byID map[string]customer
}

func newCustomers() *customers {
	zones := []string{"Europe/Berlin", "America/New_York", "Asia/Tokyo"}
	db := &customers{byID: make(map[string]customer, customerCount)}
	for i := range customerCount {
		c := customer{id: fmt.Sprintf("c%d", i), plan: "free", zone: zones[i%len(zones)]}
		if i < contractCount {
			c.plan, c.contract = "pro", int64(20_000+i)
		}
		db.put(c)
	}
	return db
}

func (db *customers) get(id string) (customer, bool) {
	db.mu.Lock()
	defer db.mu.Unlock()
	c, ok := db.byID[id]
	return c, ok
}

func (db *customers) put(c customer) {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.byID[c.id] = c
}
