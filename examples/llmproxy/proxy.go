package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/sluice/sluice/flow"
)

const (
	maxBody       = 1 << 20
	tokensPerCent = 100
	longestPause  = time.Hour
)

// chat is a request to the proxy, and to the provider.
type chat struct {
	Prompt    string `json:"prompt"`
	MaxTokens int32  `json:"max_tokens"`
}

// chunk is one line of the provider's answer, with the tokens that it bills for it.
type chunk struct {
	Text   string `json:"text"`
	Tokens int64  `json:"tokens"`
}

func costs(tokens int64) map[string]int64 {
	return map[string]int64{"tokens": tokens, "cents": (tokens + tokensPerCent - 1) / tokensPerCent}
}

type proxy struct {
	ctl           *flow.Controller
	provider, url string
}

func (p proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var in chat
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody)).Decode(&in)
	tenant := r.Header.Get("X-Tenant") // a real proxy would check a credential
	if err != nil || in.MaxTokens < 1 || tenant == "" {
		http.Error(w, `send X-Tenant and {"prompt": "...", "max_tokens": N}`, http.StatusBadRequest)
		return
	}

	// One call takes a request, a stream, and the estimate in tokens and cents,
	// from the tenant's budgets and the provider's. It takes all of them or none.
	estimate := int64(len(in.Prompt)/4) + int64(in.MaxTokens)
	d := p.ctl.Try(r.Context(), flow.Request{
		Resource: "chat",
		Labels:   map[string]string{"tenant": tenant, "provider": p.provider},
		Costs:    costs(estimate),
	})
	if d.Reason == flow.ReasonTooLarge {
		http.Error(w, "the request can never fit in "+d.Rule, http.StatusBadRequest)
		return
	}
	if !d.Allowed {
		refuse(w, d.Rule, d.RetryAfter)
		return
	}

	// What was streamed is charged also if the caller hangs up or the provider breaks off.
	billed, err := p.relay(r.Context(), w, in)
	if err := d.Settle(costs(billed)); err != nil {
		log.Print(err)
	}
	d.Done(err)
}

// relay passes the provider's answer on as it comes, and adds up its tokens.
func (p proxy) relay(ctx context.Context, w http.ResponseWriter, in chat) (billed int64, err error) {
	resp, err := p.ask(ctx, in)
	if err != nil {
		http.Error(w, "the provider does not answer", http.StatusBadGateway)
		return 0, err
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusTooManyRequests {
		refuse(w, "the provider", p.pause(ctx, resp.Header.Get("Retry-After")))
		return 0, nil
	}
	if resp.StatusCode != http.StatusOK {
		http.Error(w, "the provider answered "+resp.Status, http.StatusBadGateway)
		return 0, errors.New(resp.Status)
	}
	w.Header().Set("Content-Type", "application/x-ndjson")
	for lines := json.NewDecoder(resp.Body); ; {
		var c chunk
		if err := lines.Decode(&c); errors.Is(err, io.EOF) {
			return billed, nil
		} else if err != nil {
			return billed, err
		}
		billed += c.Tokens
		if err := send(w, c); err != nil {
			return billed, err
		}
	}
}

func (p proxy) ask(ctx context.Context, in chat) (*http.Response, error) {
	body, err := json.Marshal(in)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, p.url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	return http.DefaultClient.Do(req)
}

// pause blocks the provider's budget, so that no copy of the proxy and no worker
// calls it before the time that it named.
func (p proxy) pause(ctx context.Context, retryAfter string) time.Duration {
	seconds, _ := strconv.ParseInt(retryAfter, 10, 32) // without a number, the pause is the shortest
	pause := min(max(time.Duration(seconds), 1)*time.Second, longestPause)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	if err := p.ctl.Block(ctx, "provider-requests", p.provider, pause); err != nil {
		log.Printf("the fleet is not paused: %v", err)
	}
	return pause
}

func refuse(w http.ResponseWriter, by string, retryAfter time.Duration) {
	w.Header().Set("Retry-After", fmt.Sprintf("%.0f", max(1, math.Ceil(retryAfter.Seconds()))))
	http.Error(w, "refused by "+by, http.StatusTooManyRequests)
}

func send(w http.ResponseWriter, c chunk) error {
	if err := json.NewEncoder(w).Encode(c); err != nil {
		return err
	}
	return http.NewResponseController(w).Flush()
}
