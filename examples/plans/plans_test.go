package main

import (
	"encoding/csv"
	"encoding/json"
	"flag"
	"fmt"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/testrig/trio"
)

var exported = flag.Int("keys", contractCount, "how many customers the export has")

// zoneAtNoon is a zone whose day and month cannot end during a test.
func zoneAtNoon(t *testing.T) *time.Location {
	zone, err := time.LoadLocation(fmt.Sprintf("Etc/GMT%+d", time.Now().UTC().Hour()-12))
	trio.Must(t, err)
	return zone
}

func TestPlans(t *testing.T) {
	cluster := trio.Load(t, "rules.yaml")
	db, zone := newCustomers(), zoneAtNoon(t)
	for _, c := range db.byID {
		c.zone = zone.String()
		db.put(c)
	}
	// Requests go to two copies of the API in turn.
	var copies []string
	for range 2 {
		server := httptest.NewServer(newAPI(cluster.Controller(t), db))
		t.Cleanup(server.Close)
		copies = append(copies, server.URL)
	}
	turn := 0
	call := func(t *testing.T, id, method, path string) trio.Reply {
		turn++
		return trio.Send(t, method, copies[turn%2]+path, "", "X-Customer", id)
	}
	usage := func(t *testing.T, id string) (byRule map[string]allowance) {
		trio.Must(t, json.Unmarshal([]byte(call(t, id, "GET", "/usage").Is(t, 200).Body), &byRule))
		return byRule
	}

	t.Run("the day and the month end at the customer's midnight", func(t *testing.T) {
		call(t, "c40000", "GET", "/records?n=600").Is(t, 200)
		call(t, "c40000", "GET", "/records?n=600").Is(t, 429, "records-day")
		year, month, day := time.Now().In(zone).Date()
		got := usage(t, "c40000")
		for rule, want := range map[string]allowance{
			"records-day":   {"1000/d", 600, 400, time.Date(year, month, day+1, 0, 0, 0, 0, zone).UTC()},
			"records-month": {"10000/month", 600, 9400, time.Date(year, month+1, 1, 0, 0, 0, 0, zone).UTC()},
		} {
			if got[rule] != want {
				t.Errorf("%s: got %+v, want %+v", rule, got[rule], want)
			}
		}
	})

	t.Run("an upgrade keeps the usage", func(t *testing.T) {
		call(t, "c40001", "GET", "/records?n=1000").Is(t, 200)
		call(t, "c40001", "GET", "/records?n=1").Is(t, 429)
		call(t, "c40001", "GET", "/records?n=1").Is(t, 429)
		call(t, "c40001", "GET", "/records?n=5000").Is(t, 403, "1000/d")
		call(t, "c40001", "POST", "/upgrade").Is(t, 200)
		call(t, "c40001", "GET", "/records?n=5000").Is(t, 200)
		if got := usage(t, "c40001")["records-month"]; got.Used != 6000 || got.Limit != "1000000/month" {
			t.Errorf("got %+v, want 6000 used of 1000000", got)
		}
	})

	t.Run("a contract replaces the plan's limit", func(t *testing.T) {
		call(t, "c7", "GET", "/records?n=20000").Is(t, 200)
		call(t, "c7", "GET", "/records?n=8").Is(t, 429, "records-month")
		call(t, "c7", "GET", "/records?n=7").Is(t, 200)
	})

	t.Run("the rate counts calls", func(t *testing.T) {
		var reply trio.Reply
		for admitted := 0; reply.Code != 429 && admitted < 1000; admitted++ {
			reply = call(t, "c40002", "GET", "/records?n=1")
		}
		reply.Is(t, 429, "calls-second")
	})

	t.Run("an export has every customer once, while decisions go on", func(t *testing.T) {
		total := *exported
		if testing.Short() {
			total = 12_000
		}
		ctl := cluster.Controller(t)
		record := func(i int) flow.Decision {
			req := customer{id: fmt.Sprintf("e%d", i), plan: "pro", zone: zone.String(), contract: int64(20_000 + i)}.request()
			req.Costs = map[string]int64{"records": int64(1 + i%900)}
			return ctl.Try(t.Context(), req)
		}
		var callers sync.WaitGroup
		for first := range 256 {
			callers.Go(func() {
				for i := first; i < total; i += 256 {
					if d := record(i); !d.Allowed {
						t.Errorf("customer %d: %v", i, d.Err())
						return
					}
				}
			})
		}
		callers.Wait()

		finished := make(chan struct{})
		callers.Go(func() {
			var slowest time.Duration
			for i := total; ; i++ {
				began := time.Now()
				if d := record(i); !d.Allowed {
					t.Errorf("during the export: %v", d.Err())
					return
				}
				slowest = max(slowest, time.Since(began))
				select {
				case <-finished:
					t.Logf("%d decisions during the export; the slowest took %v", i-total+1, slowest)
					return
				default:
				}
			}
		})
		var file, progress strings.Builder
		began := time.Now()
		err := export(t.Context(), cluster.Admin(t), &file, &progress)
		t.Logf("the export of %d customers took %v", total, time.Since(began))
		close(finished)
		callers.Wait()
		trio.Must(t, err)

		rows, err := csv.NewReader(strings.NewReader(file.String())).ReadAll()
		trio.Must(t, err)
		byID := map[string][]string{}
		for _, row := range rows {
			if byID[row[0]] != nil {
				t.Fatalf("%s is listed twice", row[0])
			}
			byID[row[0]] = row
		}
		for i := range total {
			id := fmt.Sprintf("e%d", i)
			if got, want := strings.Join(byID[id], ","), id+","+strconv.Itoa(1+i%900)+","+strconv.Itoa(20_000+i); got != want {
				t.Fatalf("got the row %q, want %q", got, want)
			}
		}
		if !strings.HasPrefix(progress.String(), "\r10000 of ") {
			t.Errorf("the progress was %q", progress.String())
		}
	})
}
