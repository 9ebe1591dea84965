package keys

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
)

// oddKeys look like the names that the table keeps for itself, or have awkward lengths.
func oddKeys() []string {
	hashed := hashedNameOf(77, lowestLevel)
	return []string{"", "\x00", "\x00\x00", "\x00\x00\x00", string(hashed[:]), escape + string(hashed[:]), "12345678", strings.Repeat("k", 256)}
}

func TestTableAgreesWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	keys := oddKeys()
	for i := range 3000 {
		keys = append(keys, fmt.Sprint("key-", i))
	}
	table, model := NewTable(), map[string][]byte{}
	// It grows, churns, empties and grows again.
	for _, deletes := range []float64{0.1, 0.5, 1, 0.2} {
		for range 20_000 {
			key := keys[random.IntN(len(keys))]
			if got, found := table.Get(key, nil); !bytes.Equal(got, model[key]) || found != (model[key] != nil) {
				t.Fatalf("%q has %x, want %x", key, got, model[key])
			}
			if random.Float64() < deletes {
				table.Put(key, nil)
				delete(model, key)
				continue
			}
			model[key] = bytes.Repeat([]byte{byte(random.Uint32())}, 1+random.IntN(40))
			table.Put(key, model[key])
		}
		all := map[string][]byte{}
		for key, value := range table.All() {
			all[key] = bytes.Clone(value)
		}
		if table.Len() != len(model) || !maps.EqualFunc(all, model, bytes.Equal) {
			t.Fatalf("%d keys, and %d listed; want the map's %d", table.Len(), len(all), len(model))
		}
	}
}

func TestEveryKeyHasANameOfItsOwn(t *testing.T) {
	for _, key := range append(oddKeys(), sharedName, escape+sharedName) {
		if name := nameOf(key); keyOf(name) != key || levelOf(name) != 0 || name == sharedName {
			t.Errorf("%q is named %q", key, name)
		}
	}
}

func heapInUse() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func TestTableGivesMemoryBack(t *testing.T) {
	table, before := NewTable(), heapInUse()
	fill := func(value []byte) int64 {
		for i := range 100_000 {
			table.Put(fmt.Sprint("key-", i), value)
		}
		return heapInUse() - before
	}
	if full, empty := fill(make([]byte, 24)), fill(nil); empty > full/10 {
		t.Errorf("%d bytes when full, and %d when empty", full, empty)
	}
	runtime.KeepAlive(table)
}
