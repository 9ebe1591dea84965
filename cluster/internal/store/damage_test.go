package store

import (
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/sluice/sluice/cluster/internal/boltfile"
	spoil "github.com/sluice/sluice/internal/testrig/damage"
)

var seeds = flag.Uint64("seeds", 96, "how many ways to damage raft.db; other files get an eighth")

func entry(index uint64, size int) *raft.Log {
	return &raft.Log{Index: index, Term: 3, Data: fmt.Appendf(nil, "%d %*s", index, size, "")}
}

// busy returns a directory whose log has branch pages, entries of several pages, and free pages.
func busy(t *testing.T) string {
	dir := t.TempDir()
	s, err := Open(dir, "a", ignore)
	must(t, err)
	must(t, s.SetCluster("one"))
	must(t, s.Stable.SetUint64([]byte(keyTerm), 3))
	must(t, s.Stable.Set([]byte("LastVoteCand"), []byte("b")))
	var entries []*raft.Log
	for index := uint64(1); index <= 60; index++ {
		entries = append(entries, entry(index, map[bool]int{true: 9000, false: 200}[index%25 == 0]))
	}
	must(t, s.Log.StoreLogs(entries))
	must(t, snapshotAt(t, s, 30, "the state").Close())
	must(t, s.Log.DeleteRange(1, 20))
	must(t, s.Log.StoreLog(entry(61, 10)))
	must(t, s.Close())
	return dir
}

func copyOf(t *testing.T, dir string) string {
	copied := t.TempDir()
	must(t, os.CopyFS(copied, os.DirFS(dir)))
	return copied
}

// contents reads everything that Raft can read.
func contents(s *Store) string {
	var all strings.Builder
	term, _ := s.Stable.GetUint64([]byte(keyTerm))
	vote, _ := s.Stable.Get([]byte("LastVoteCand"))
	first, _ := s.Log.FirstIndex()
	last, _ := s.Log.LastIndex()
	fmt.Fprintln(&all, s.ID, s.Cluster(), term, string(vote), first, last)
	for index := first; index <= last; index++ {
		var e raft.Log
		err := s.Log.GetLog(index, &e)
		fmt.Fprintln(&all, e.Index, e.Term, e.Type, string(e.Data), err)
	}
	list, _ := s.Snapshots.List()
	for _, listed := range list {
		if meta, content, err := s.Snapshots.Open(listed.ID); err == nil {
			state, err := io.ReadAll(content)
			fmt.Fprintln(&all, *meta, string(state), err, content.Close())
		}
	}
	return all.String()
}

// eachDamage calls try with a copy of a directory, and a function that damages one of its files.
func eachDamage(t *testing.T, try func(dir, want string, damage func() string) (noticed bool)) {
	original := busy(t)
	s, err := Open(copyOf(t, original), "", ignore)
	must(t, err)
	want := contents(s)
	must(t, s.Close())
	files, err := spoil.Files(original)
	must(t, err)
	if len(files) != 5 {
		t.Fatalf("the directory has the files %v", files)
	}
	for _, file := range files {
		count, noticed := *seeds, 0
		if file != logFile {
			count /= 8
		}
		if testing.Short() {
			count /= 2
		}
		for seed := range count {
			dir := copyOf(t, original)
			if try(dir, want, func() string {
				how, err := spoil.File(filepath.Join(dir, file), seed)
				must(t, err)
				return fmt.Sprintf("%s, seed %d, %s", file, seed, how)
			}) {
				noticed++
			}
			must(t, os.RemoveAll(dir))
		}
		t.Logf("%s: %d of %d were reported, and the rest changed nothing", file, noticed, count)
	}
}

func TestDamageAtRestIsReportedOrHarmless(t *testing.T) {
	t.Parallel()
	eachDamage(t, func(dir, want string, damage func() string) bool {
		how := damage()
		s, err := Open(dir, "", ignore)
		if err != nil {
			// A flipped bit can turn the label's 1 into another number.
			if !strings.Contains(err.Error(), "is damaged") && !strings.Contains(err.Error(), "which is newer") {
				t.Errorf("%s: %v", how, err)
			}
			return true
		}
		defer s.Close()
		if contents(s) != want {
			t.Errorf("%s: the contents changed in silence", how)
		}
		if err := errors.Join(s.Log.StoreLog(entry(62, 9000)), s.Log.DeleteRange(21, 29), s.Err()); err != nil {
			t.Errorf("%s: it opened, and then: %v", how, err)
		}
		return false
	})
}

func TestDamageWhileOpenIsReportedOrHarmless(t *testing.T) {
	t.Parallel()
	eachDamage(t, func(dir, want string, damage func() string) bool {
		var told error
		s, err := Open(dir, "", func(err error) { told = err })
		must(t, err)
		how := damage()
		got := contents(s)
		_ = s.Log.StoreLog(entry(62, 9000))
		_ = s.Stable.SetUint64([]byte(keyTerm), 4)
		_ = s.Log.DeleteRange(21, 29)
		s.Check()
		must(t, s.Close())
		if told == nil && got != want {
			t.Errorf("%s: the contents changed in silence", how)
		}
		if told != nil && !strings.Contains(told.Error(), "is damaged") {
			t.Errorf("%s: %v", how, told)
		}
		return told != nil
	})
}

// metaAt returns where the newer and the older of Bolt's meta pages are.
func metaAt(data []byte) (newer, older int) {
	const commitAt = 64
	if second := os.Getpagesize(); binary.NativeEndian.Uint64(data[second+commitAt:]) > binary.NativeEndian.Uint64(data[commitAt:]) {
		return second, 0
	}
	return 0, os.Getpagesize()
}

func TestEveryBitOfTheFreeListIsChecked(t *testing.T) {
	t.Parallel()
	data, err := os.ReadFile(filepath.Join(busy(t), logFile))
	must(t, err)
	newer, _ := metaAt(data)
	list := data[int(binary.NativeEndian.Uint64(data[newer+48:]))*os.Getpagesize():]
	count := int(binary.NativeEndian.Uint16(list[10:]))
	if count == 0 {
		t.Fatal("no page is free")
	}
	for bit := range (16 + 8*count) * 8 {
		list[bit/8] ^= 1 << (bit % 8)
		file := boltfile.File{ReaderAt: strings.NewReader(string(data)), Size: int64(len(data)), PageSize: int64(os.Getpagesize())}
		if _, err := file.Check(boltfile.Whole()); err == nil {
			t.Errorf("bit %d was flipped, and the file passed", bit)
		}
		list[bit/8] ^= 1 << (bit % 8)
	}
}

func TestABadMetaPageIsReportedUnlessItIsKnownToBeTheOlder(t *testing.T) {
	t.Parallel()
	original := busy(t)
	for name, c := range map[string]struct{ newer, sealed, opens bool }{
		"newer":           {newer: true, sealed: true},
		"newer, unsealed": {newer: true},
		"older":           {sealed: true, opens: true},
		"older, unsealed": {},
	} {
		dir := copyOf(t, original)
		path := filepath.Join(dir, logFile)
		data, err := os.ReadFile(path)
		must(t, err)
		newer, at := metaAt(data)
		if c.newer {
			at = newer
		}
		data[at+40] ^= 1
		must(t, os.WriteFile(path, data, 0o600))
		if !c.sealed {
			must(t, os.Remove(filepath.Join(dir, sealFile)))
		}
		s, err := Open(dir, "", ignore)
		if c.opens != (err == nil) || err != nil && !strings.Contains(err.Error(), "its last commit is lost") {
			t.Fatalf("%s: %v", name, err)
		}
		if err != nil {
			s, err = Salvage(dir)
			must(t, err)
		}
		if last, _ := s.Log.LastIndex(); last != map[bool]uint64{true: 60, false: 61}[c.newer] {
			t.Errorf("%s: the log ends at %d", name, last)
		}
		must(t, s.Close())
	}
}

func TestAFaultInsideBoltIsAnErrorAndFreesTheDirectory(t *testing.T) {
	t.Parallel()
	dir := busy(t)
	path := filepath.Join(dir, logFile)
	s, err := Open(dir, "", ignore)
	must(t, err)
	whole, err := os.ReadFile(path)
	must(t, err)
	b := s.db.(*boltDB)
	err = b.read(boltfile.Range{}, func() error { // the file is cut after its check
		if err := os.Truncate(path, 0); err != nil {
			t.Skip("a mapped file cannot be cut here: ", err)
		}
		return b.db.GetLog(40, new(raft.Log))
	})
	if !errors.As(err, new(damageError)) {
		t.Fatalf("got %v", err)
	}
	must(t, s.Close())
	must(t, os.WriteFile(path, whole, 0o600))
	s, err = Open(dir, "", ignore)
	must(t, err)
	must(t, s.Close())
}

func TestALabelThatIsDamagedWhileOpenIsWrittenAgain(t *testing.T) {
	t.Parallel()
	dir := busy(t)
	for seed := range uint64(8) {
		s, err := Open(dir, "a", ignore)
		must(t, err)
		_, err = spoil.File(filepath.Join(dir, labelFile), seed)
		must(t, err)
		s.Check()
		must(t, s.Close())
	}
}

// A false alarm would stop a healthy node.
func TestWhateverBoltWritesPassesTheCheck(t *testing.T) {
	t.Parallel()
	for seed := range max(*seeds/80, 1) {
		random, dir := rand.New(rand.NewPCG(seed, 0)), t.TempDir()
		s, err := Open(dir, "", ignore)
		must(t, err)
		first, next := uint64(1), uint64(1)
		for range 60 {
			switch some := random.Uint64N(next - first + 1); random.IntN(8) {
			case 0:
				must(t, s.Log.DeleteRange(first, first+some-1))
				first += some
			case 1:
				must(t, s.Log.DeleteRange(next-some, next))
				next -= some
			case 2:
				must(t, s.Log.DeleteRange(first, next))
				first = next
			case 3:
				must(t, s.Stable.Set([]byte(keyReaders), make([]byte, random.IntN(20_000))))
			default:
				var entries []*raft.Log
				count := 1 << random.IntN(10)
				for range count {
					entries = append(entries, entry(next, random.IntN(400_000/count)>>random.IntN(12)))
					next++
				}
				must(t, s.Log.StoreLogs(entries))
			}
			_, err := s.db.LastIndex() // checks the whole file
			must(t, err)
		}
		must(t, s.Close())
	}
}
