package cluster_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"strings"
	"sync"

	"github.com/sluice/sluice/cluster"
)

// register is a state machine that holds the last command.
type register struct {
	mu    sync.Mutex
	value string
}

func (r *register) get() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.value
}

func (r *register) swap(value string) (old string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	old, r.value = r.value, value
	return old
}

func (r *register) Apply(command []byte) any { return r.swap(string(command)) }

func (r *register) Snapshot() io.WriterTo { return strings.NewReader(r.get()) }

func (r *register) Restore(snapshot io.Reader) error {
	value, err := io.ReadAll(snapshot)
	if err == nil {
		r.swap(string(value))
	}
	return err
}

func Example() {
	// With Peers and a DataDir, this would be one durable node of several.
	state := new(register)
	node, err := cluster.Start(cluster.Config{Listen: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)}, state)
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close()

	// The context ends when this node stops leading.
	leading, err := node.Leadership(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	for _, value := range []string{"red", "green"} {
		old, err := node.Apply(leading, []byte(value))
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%q replaced %q\n", value, old)
	}

	// After a barrier, no other node can have acknowledged a newer value.
	if err := node.Barrier(leading); err != nil {
		log.Fatal(err)
	}
	fmt.Println(state.get())
	// Output:
	// "red" replaced ""
	// "green" replaced "red"
	// green
}
