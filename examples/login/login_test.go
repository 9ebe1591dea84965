package main

import (
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/internal/testrig/trio"
)

func TestLogin(t *testing.T) {
	cluster := trio.Load(t, "rules.yaml")
	var tried, turn atomic.Int64
	correct := func(_, password string) bool {
		tried.Add(1)
		return password == "sesame"
	}
	// Attempts go to three copies of the service in turn.
	var copies []string
	for range 3 {
		server := httptest.NewServer(login{cluster.Controller(t), correct})
		t.Cleanup(server.Close)
		copies = append(copies, server.URL)
	}
	attempt := func(t *testing.T, user, password string) trio.Reply {
		return trio.Send(t, "POST", copies[turn.Add(1)%3], "user="+user+"&password="+password, "Content-Type", "application/x-www-form-urlencoded")
	}
	fail := func(t *testing.T, user string, times int) {
		t.Helper()
		for range times {
			attempt(t, user, "wrong").Is(t, 401)
		}
	}
	operator := cluster.Admin(t)

	t.Run("only failures count", func(t *testing.T) {
		for range 7 {
			attempt(t, "ann", "sesame").Is(t, 200)
		}
		trio.Eventually(t, "the address has used nothing", func() bool {
			found, err := operator.Key(t.Context(), "login", "failures-address", "127.0.0.1")
			return err == nil && found.Rules[0].Used == 0
		})
	})

	t.Run("a success clears them", func(t *testing.T) {
		fail(t, "bob", 4)
		attempt(t, "Bob", "sesame").Is(t, 200)
		fail(t, "bob", 4)
		attempt(t, "bob", "sesame").Is(t, 200)
	})

	t.Run("five ban for 15 minutes, or until a reset", func(t *testing.T) {
		fail(t, "cat", 3)
		fail(t, "CAT", 2)
		for range copies {
			after, _ := strconv.Atoi(attempt(t, "cat", "sesame").Is(t, 429).Header.Get("Retry-After"))
			if after < 13*60 || after > 17*60 {
				t.Errorf("Retry-After is %d s, want about 15 minutes", after)
			}
		}
		banned, err := operator.Keys(t.Context(), admin.KeyQuery{Namespace: "login", Rule: "failures-user", Blocked: true})
		if err != nil || len(banned.Keys) != 1 || banned.Keys[0].Key != "cat" {
			t.Errorf("the banned are %+v, %v", banned, err)
		}
		_, err = operator.Reset(t.Context(), "failures-user", "Cat", admin.KeyChange{Namespace: "login"})
		trio.Must(t, err)
		fail(t, "cat", len(copies))
	})

	t.Run("of 40 parallel guesses five are tried", func(t *testing.T) {
		tried.Store(0)
		var guesses sync.WaitGroup
		for range 40 {
			guesses.Go(func() { attempt(t, "dan", "wrong") })
		}
		guesses.Wait()
		if tried.Load() != 5 {
			t.Errorf("%d were tried", tried.Load())
		}
	})
}
