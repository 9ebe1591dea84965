// Package damage spoils files in the ways that disks, crashes and people do.
package damage

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
)

const block = 4096

// Files lists the files below a directory, relative to it.
func Files(dir string) (files []string, err error) {
	err = fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files = append(files, filepath.FromSlash(path))
		}
		return err
	})
	return files, err
}

// File damages a file in a way that the seed chooses, and says how. It works in place,
// so a process that has the file open or mapped sees the damage.
func File(path string, seed uint64) (how string, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	random := rand.New(rand.NewPCG(seed, 0))
	kind := random.IntN(16)
	if kind == 0 || len(data) == 0 {
		return "deleted", os.Remove(path)
	}
	if kind == 1 {
		size := random.IntN(len(data)) >> random.IntN(8)
		return fmt.Sprint("cut to ", size, " bytes"), os.Truncate(path, int64(size))
	}
	at, patch, what := choosePatch(data, kind, random)
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return "", err
	}
	_, err = file.WriteAt(patch, int64(at))
	return fmt.Sprintf("%s: %d bytes at %d", what, len(patch), at), errors.Join(err, file.Close())
}

func choosePatch(data []byte, kind int, random *rand.Rand) (at int, patch []byte, what string) {
	// Much of a database is empty, and its structure is at the start of each block.
	var used []int
	for start := 0; start < len(data); start += block {
		for _, b := range data[start:min(start+64, len(data))] {
			if b != 0 {
				used = append(used, start)
				break
			}
		}
	}
	pick := func() (start int, content []byte) {
		if len(used) > 0 {
			start = used[random.IntN(len(used))]
		}
		return start, data[start:min(start+block, len(data))]
	}
	start, content := pick()
	offset := random.IntN(min(len(content), 16<<random.IntN(9)))
	switch kind {
	case 2:
		return 0, make([]byte, len(data)), "all zeroed"
	case 3:
		return start, make([]byte, len(content)), "a block zeroed"
	case 4:
		_, other := pick()
		return start, other, "a block misplaced"
	case 5, 6:
		noise := make([]byte, 1+random.IntN(64))
		for i := range noise {
			noise[i] = byte(random.Uint32())
		}
		return start + offset, noise, "noise"
	}
	return start + offset, []byte{content[offset] ^ 1<<random.IntN(8)}, "a bit flipped"
}
