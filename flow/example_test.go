package flow_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/rules"
)

func Example() {
	set, err := rules.Parse([]byte(`
rules:
  - name: login-per-user
    resource: login
    per: user
    limit: 2/m
`))
	if err != nil {
		log.Fatal(err)
	}
	ctl, err := flow.New(set)
	if err != nil {
		log.Fatal(err)
	}

	for _, user := range []string{"alice", "alice", "alice", "bob"} {
		d := ctl.Acquire(context.Background(), flow.Request{Resource: "login", Labels: map[string]string{"user": user}})
		if !d.Allowed {
			fmt.Println(user, d.Err())
			continue
		}
		fmt.Println(user, "admitted,", d.Remaining, "left")
		d.Done(nil)
	}
	// Output:
	// alice admitted, 1 left
	// alice admitted, 0 left
	// alice refused by rule "login-per-user" (limit)
	// bob admitted, 1 left
}

func ExampleController_Reserve() {
	ctl, err := flow.New(&rules.Set{Rules: []rules.Rule{{
		Resource: "report", Limit: rules.Limit{Count: 1, Window: time.Hour},
		Mode: rules.ModeThrottling, MaxWait: new(24 * time.Hour),
	}}})
	if err != nil {
		log.Fatal(err)
	}

	for range 4 {
		d := ctl.Reserve(context.Background(), flow.Request{Resource: "report"})
		if wait := d.Wait.Round(time.Hour); wait > time.Hour {
			d.Cancel()
			fmt.Println("gave back a place in", wait)
		} else {
			fmt.Println("scheduled in", wait)
		}
	}
	// Output:
	// scheduled in 0s
	// scheduled in 1h0m0s
	// gave back a place in 2h0m0s
	// gave back a place in 2h0m0s
}

func ExampleController_Do() {
	ctl, err := flow.New(&rules.Set{Breakers: []rules.Breaker{{
		Resource: "search", Strategy: rules.BreakerErrorRatio, Threshold: 0.5, MinRequests: 1, OpenFor: time.Minute,
	}}})
	if err != nil {
		log.Fatal(err)
	}

	search := func(context.Context) error { return errors.New("the index is down") }
	cached := func(d flow.Decision) error {
		fmt.Println("serving cached results:", d.Reason)
		return nil
	}
	for range 2 {
		if err := ctl.Do(context.Background(), flow.Request{Resource: "search"}, search, cached); err != nil {
			fmt.Println(err)
		}
	}
	// Output:
	// the index is down
	// serving cached results: breaker
}

func ExampleController_Update() {
	quota := func(count float64) *rules.Set {
		return &rules.Set{Rules: []rules.Rule{{Name: "sms", Resource: "sms", Limit: rules.Limit{Count: count, Window: 24 * time.Hour}}}}
	}
	ctl, err := flow.New(quota(100))
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	fmt.Println(ctl.Try(ctx, flow.Request{Resource: "sms", Count: 80}).Remaining, "left")

	// The rule keeps its name, and so what was spent.
	if err := ctl.Update(quota(150)); err != nil {
		log.Fatal(err)
	}
	fmt.Println(ctl.Try(ctx, flow.Request{Resource: "sms", Count: 10}).Remaining, "left")
	// Output:
	// 20 left
	// 60 left
}

func ExampleDecision_Settle() {
	ctl, err := flow.New(&rules.Set{Rules: []rules.Rule{{
		Resource: "chat", Per: []string{"tenant"}, Unit: "tokens", Limit: rules.Limit{Count: 10_000, Window: time.Hour},
	}}})
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	req := flow.Request{Resource: "chat", Labels: map[string]string{"tenant": "acme"}, Costs: map[string]int64{"tokens": 4000}}

	d := ctl.Acquire(ctx, req)
	defer d.Done(nil)
	fmt.Println(d.Remaining, "left after the estimate")
	if err := d.Settle(map[string]int64{"tokens": 1250}); err != nil {
		log.Print(err)
	}
	if usage, err := ctl.Usage(ctx, req); err == nil {
		fmt.Println(usage[0].Remaining, "left after the true cost")
	}
	// Output:
	// 6000 left after the estimate
	// 8750 left after the true cost
}

// Each attempt is charged before the password is checked, so that parallel guesses count.
func ExampleController_Reset() {
	set, err := rules.Parse([]byte(`rules: [{name: failures, resource: login, per: user, limit: 2/15m, ban: 15m}]`))
	if err != nil {
		log.Fatal(err)
	}
	ctl, err := flow.New(set)
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	for _, password := range []string{"wrong", "right", "wrong", "wrong", "right"} {
		d := ctl.Try(ctx, flow.Request{Resource: "login", Labels: map[string]string{"user": "alice"}})
		switch {
		case !d.Allowed:
			fmt.Println(d.Reason, "for", d.RetryAfter.Round(time.Minute))
		case password == "right":
			fmt.Println("welcome; the reset's error is", ctl.Reset(ctx, "failures", "alice"))
		default:
			fmt.Println("wrong password;", d.Remaining, "left")
		}
	}
	// Output:
	// wrong password; 1 left
	// welcome; the reset's error is <nil>
	// wrong password; 1 left
	// wrong password; 0 left
	// blocked for 15m0s
}

func ExampleController_Usage() {
	set, err := rules.Parse([]byte(`
rules:
  - name: calls-month
    resource: api
    per: customer
    limit: 1000/month
    tiers: {label: plan, limits: {pro: 50000/month}}
`))
	if err != nil {
		log.Fatal(err)
	}
	ctl, err := flow.New(set)
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	req := flow.Request{Resource: "api", Labels: map[string]string{"customer": "acme", "plan": "free"}, Count: 900}
	ctl.Try(ctx, req)

	// An upgrade is only another label, and keeps what was used.
	req.Labels["plan"] = "pro"
	usage, err := ctl.Usage(ctx, req)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(usage[0].Key, "has used", usage[0].Used, "of", usage[0].Limit)
	// Output:
	// acme has used 900 of 50000/month
}
