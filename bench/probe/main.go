// Command probe is an application that the benchmark builds twice: against this
// tree, and against the release. So it uses only the public API that both have.
// It ends with its standard input.
//
//	probe usual           reads durations, and times a usual request for each
//	probe idle SERVER N   connects N token clients, says so, and asks nothing
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"runtime"
	"strconv"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/rules"
	"github.com/sluice/sluice/tokenclient"
)

// No request reaches these limits.
const usualRules = `rules:
  - {name: address, pattern: ".*", per: ip, limit: 100000/s}
  - {name: user, pattern: ".*", per: user, limit: 100000/s}
  - {name: route, resource: "GET /items/{id}", limit: 1000000000/s}
`

func main() {
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 1 && args[0] == "usual":
		err = usual()
	case len(args) == 3 && args[0] == "idle":
		err = idle(args[1], args[2])
	default:
		err = fmt.Errorf("the arguments %q are neither usual nor idle SERVER N", args)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func usual() error {
	const visitors = 10_000
	set, err := rules.Parse([]byte(usualRules))
	if err != nil {
		return err
	}
	controller, err := flow.New(set)
	if err != nil {
		return err
	}
	var addresses, users [visitors]string
	for i := range visitors {
		addresses[i], users[i] = fmt.Sprintf("10.0.%d.%d", i/256, i%256), fmt.Sprintf("user-%011d", i)
	}
	request := flow.Request{Resource: "GET /items/{id}", Labels: map[string]string{}}
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	var span time.Duration
	var total uint64
	for in.Decode(&span) == nil {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		began, made := time.Now(), 0
		for ; time.Since(began) < span; made += visitors {
			for i := range visitors {
				request.Labels["ip"], request.Labels["user"] = addresses[i], users[i]
				controller.Acquire(context.Background(), request).Done(nil)
			}
		}
		rate := float64(made) / time.Since(began).Seconds()
		runtime.ReadMemStats(&after)
		total += uint64(made)
		for _, rule := range controller.Stats().Rules {
			if rule.Admitted != total {
				return fmt.Errorf("the rule %s admitted %d of %d requests", rule.Name, rule.Admitted, total)
			}
		}
		if err := out.Encode([]float64{rate, float64(after.Mallocs-before.Mallocs) / float64(made)}); err != nil {
			return err
		}
	}
	return nil
}

func idle(server, count string) error {
	clients, err := strconv.Atoi(count)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	for range clients {
		client, err := tokenclient.New(tokenclient.Config{Servers: []string{server}, Logger: slog.New(slog.DiscardHandler)})
		if err != nil {
			return err
		}
		if err := client.WaitReady(ctx); err != nil {
			return err
		}
	}
	fmt.Println(clients)
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}
