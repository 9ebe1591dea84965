package system

import (
	"io/fs"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"
)

// Sample is one reading of the host. What cannot be read is 0, and so refuses nothing.
type Sample struct {
	Load float64 // the one-minute load average
	CPU  float64 // the busy part of the available CPU since the previous sample, 0 to 1
}

// Sampler takes a sample. A guard calls it at most once a second, never
// concurrently, on the goroutine of a request.
type Sampler func() Sample

// Host returns a sampler of this host or container.
//
// On Linux, CPU is the used part of the cgroup's quota (v1 or v2) where there is
// one, else of the machine; or the process's own share of its CPUs, if larger.
// Other systems give only the process's share, and no load.
func Host() Sampler {
	h := &host{cpus: float64(runtime.NumCPU()), now: time.Now, processTime: processTime}
	if runtime.GOOS == "linux" {
		h.root = os.DirFS("/")
	}
	return h.sample
}

type host struct {
	root        fs.FS // nil where there is no /proc
	cpus        float64
	now         func() time.Time
	processTime func() time.Duration

	cgroups []cgroup // found at the first sample
	last    counters
}

// counters are cumulative, so a share needs two readings.
type counters struct {
	at          time.Time
	process     time.Duration
	busy, total float64 // of the machine, in clock ticks
	quotas      []quotaUse
}

func (h *host) sample() Sample {
	last := h.last
	cur := counters{at: h.now(), process: h.processTime()}
	var s Sample
	if h.root != nil {
		if last.at.IsZero() {
			h.cgroups = findCgroups(h.root)
		}
		s.Load = number(fields(h.root, "proc/loadavg"), 0)
		cur.busy, cur.total = machineTicks(h.root)
		for _, c := range h.cgroups {
			cur.quotas = append(cur.quotas, c.read(h.root))
		}
	}
	h.last = cur
	if elapsed := cur.at.Sub(last.at).Seconds(); !last.at.IsZero() && elapsed > 0 {
		process := (cur.process - last.process).Seconds() / elapsed / h.cpus
		s.CPU = min(max(process, h.sharedCPU(last, cur, elapsed), 0), 1)
	}
	return s
}

// sharedCPU is the use of the fullest quota above this process. Only without
// one does the machine count: busy neighbours must not shed a container's traffic.
func (h *host) sharedCPU(last, cur counters, elapsed float64) float64 {
	share, limited := 0.0, false
	for i, q := range cur.quotas {
		if q.cpus > 0 && last.quotas[i].cpus > 0 {
			limited = true
			share = max(share, (q.seconds-last.quotas[i].seconds)/elapsed/min(q.cpus, h.cpus))
		}
	}
	if !limited && last.total > 0 && cur.total > last.total {
		return (cur.busy - last.busy) / (cur.total - last.total)
	}
	return share
}

// machineTicks sums the first line of /proc/stat. The guest columns that follow
// steal are already part of user and nice.
func machineTicks(root fs.FS) (busy, total float64) {
	const user, idle, iowait, steal = 1, 4, 5, 8
	first, _, _ := strings.Cut(text(root, "proc/stat"), "\n")
	columns := strings.Fields(first)
	for i := user; i <= steal; i++ {
		total += number(columns, i)
	}
	return total - number(columns, idle) - number(columns, iowait), total
}

// text is empty for a file that cannot be read: sandboxes hide parts of /proc and /sys.
func text(root fs.FS, name string) string {
	data, _ := fs.ReadFile(root, name)
	return string(data)
}

func fields(root fs.FS, name string) []string { return strings.Fields(text(root, name)) }

// number is 0 where field i is absent or a word, such as a quota of "max".
func number(fields []string, i int) float64 {
	if i >= len(fields) {
		return 0
	}
	v, _ := strconv.ParseFloat(fields[i], 64)
	return v
}
