//go:build unix

package faulttest

import (
	"encoding/json"
	"os"
	"path/filepath"
)

func startIsRefusedWithItsCause(f *fixture) {
	f.serve(1, checkout)
	node := f.nodes[0]
	serve := func(listen, dir string) []string { return []string{"serve", "--listen", listen, "--data", dir} }

	f.fails(serve(node.Address, f.Path("other")), node.Address, "in use")
	f.fails(serve(f.FreeAddress(), node.Dir), node.Dir, "in use")
	node.Stop()

	path := filepath.Join(node.Dir, "node.json")
	original, err := os.ReadFile(path)
	f.Must(err)
	var label map[string]any
	f.Must(json.Unmarshal(original, &label))
	label["format"] = 999
	newer, err := json.Marshal(label)
	f.Must(err)
	f.Must(os.WriteFile(path, newer, 0o600))
	f.fails(serve(node.Address, node.Dir), node.Dir, "newer")

	f.Must(os.WriteFile(path, original, 0o600))
	node.Start()
	if got := node.Rules().Number; got != f.revision {
		f.t.Errorf("the refused starts changed the revision from %d to %d", f.revision, got)
	}
}
