package system

import (
	"math"
	"runtime"
	"testing"
	"testing/fstest"
	"time"
)

type files = map[string]string

const (
	mountV2 = "30 25 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw\n"
	mountV1 = "31 25 0:27 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n" +
		"32 25 0:28 /docker/abc /sys/fs/cgroup/cpu,cpuacct ro master:9 - cgroup cgroup rw,cpu,cpuacct\n" +
		"33 25 0:29 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
)

// Each case reads an 8-CPU machine twice, 2 s apart. The machine is 90% busy.
func TestCPUShare(t *testing.T) {
	for _, tc := range []struct {
		name          string
		before, after files
		process       time.Duration
		want          float64
	}{
		{name: "no cgroup", want: 0.9},
		{name: "the process's share is larger", process: 15200 * time.Millisecond, want: 0.95},
		{
			name: "v2 without a quota", want: 0.9,
			before: files{"proc/self/cgroup": "0::/\n", "proc/self/mountinfo": mountV2,
				"sys/fs/cgroup/cpu.max": "max 100000\n", "sys/fs/cgroup/cpu.stat": "usage_usec 5\n"},
		},
		{
			name: "v2 container", want: 0.4,
			before: files{"proc/self/cgroup": "0::/\n", "proc/self/mountinfo": mountV2,
				"sys/fs/cgroup/cpu.max": "50000 100000\n", "sys/fs/cgroup/cpu.stat": "usage_usec 1000000\nuser_usec 7\n"},
			after: files{"sys/fs/cgroup/cpu.stat": "usage_usec 1400000\nuser_usec 9\n"},
		},
		{
			name: "v2 quota on an ancestor, resized", want: 0.75,
			before: files{"proc/self/cgroup": "0::/pods/app\n", "proc/self/mountinfo": mountV2,
				"sys/fs/cgroup/pods/app/cpu.max": "max 100000\n",
				"sys/fs/cgroup/pods/cpu.max":     "400000 100000\n", "sys/fs/cgroup/pods/cpu.stat": "usage_usec 1000000\n"},
			after: files{"sys/fs/cgroup/pods/cpu.max": "200000 100000\n", "sys/fs/cgroup/pods/cpu.stat": "usage_usec 4000000\n"},
		},
		{
			name: "v2 quota above the CPU count", want: 0.5,
			before: files{"proc/self/cgroup": "0::/\n", "proc/self/mountinfo": mountV2,
				"sys/fs/cgroup/cpu.max": "6400000 100000\n", "sys/fs/cgroup/cpu.stat": "usage_usec 1000000\n"},
			after: files{"sys/fs/cgroup/cpu.stat": "usage_usec 9000000\n"},
		},
		{
			name: "v1 container that sees only its subtree", want: 0.25,
			before: files{"proc/self/cgroup": "5:cpuset:/\n4:cpu,cpuacct:/docker/abc\n0::/\n", "proc/self/mountinfo": mountV1,
				"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "200000\n", "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
				"sys/fs/cgroup/cpu,cpuacct/cpuacct.usage": "1000000000\n"},
			after: files{"sys/fs/cgroup/cpu,cpuacct/cpuacct.usage": "2000000000\n"},
		},
		{
			name: "v1 without a quota", want: 0.9,
			before: files{"proc/self/cgroup": "4:cpu,cpuacct:/docker/abc\n", "proc/self/mountinfo": mountV1,
				"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "-1\n"},
		},
		{name: "unreadable machine", after: files{"proc/stat": ""}, process: 4 * time.Second, want: 0.25},
	} {
		t.Run(tc.name, func(t *testing.T) {
			root := fstest.MapFS{}
			write := func(sets ...files) {
				for _, set := range sets {
					for name, content := range set {
						root[name] = &fstest.MapFile{Data: []byte(content)}
					}
				}
			}
			now, used := time.Unix(1000, 0), time.Minute
			h := &host{root: root, cpus: 8, now: func() time.Time { return now }, processTime: func() time.Duration { return used }}

			write(files{"proc/loadavg": "2.50 1.00 0.50 1/100 42\n", "proc/stat": "cpu  100 0 100 800 0 0 0 0 0 0\ncpu0 1 1 1 1\n"}, tc.before)
			if got := h.sample(); got != (Sample{Load: 2.5}) {
				t.Errorf("first sample = %+v, want the load alone", got)
			}
			now, used = now.Add(2*time.Second), used+tc.process
			write(files{"proc/stat": "cpu  900 0 190 860 40 0 0 10 500 0\n"}, tc.after)
			if got := h.sample().CPU; math.Abs(got-tc.want) > 1e-9 {
				t.Errorf("CPU = %v, want %v", got, tc.want)
			}
		})
	}
}

func TestHostSeesThisProcessWork(t *testing.T) {
	if runtime.GOARCH == "wasm" || runtime.GOOS == "plan9" {
		t.Skip("no CPU time on this platform")
	}
	sample := Host()
	for deadline := time.Now().Add(30 * time.Second); sample().CPU == 0; {
		if time.Now().After(deadline) {
			t.Fatal("CPU stays 0 while this test spins")
		}
	}
}

func BenchmarkHostSample(b *testing.B) {
	sample := Host()
	for b.Loop() {
		sample()
	}
}
