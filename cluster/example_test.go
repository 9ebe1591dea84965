package cluster_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"strings"

	"github.com/sluice/sluice/cluster"
)

// register is a state machine that holds the last command.
type register struct{ value string }

func (r *register) Apply(command []byte) any {
	old := r.value
	r.value = string(command)
	return old
}

func (r *register) Snapshot() io.WriterTo { return strings.NewReader(r.value) }

func (r *register) Restore(snapshot io.Reader) error {
	value, err := io.ReadAll(snapshot)
	if err == nil {
		r.value = string(value)
	}
	return err
}

func ExampleStart() {
	// With Peers and a DataDir, this would be one durable node of several.
	node, err := cluster.Start(cluster.Config{Listen: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)}, &register{})
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close()

	term, err := node.Leadership(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	for _, value := range []string{"red", "green"} {
		old, err := node.Apply(term, []byte(value))
		fmt.Printf("%q %v\n", old, err)
	}
	// Output:
	// "" <nil>
	// "red" <nil>
}
