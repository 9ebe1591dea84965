package system

import (
	"io/fs"
	"path"
	"slices"
	"strings"
)

// cgroup is a control group that holds this process, directly or as an ancestor.
type cgroup struct {
	dir string
	// accountingDir is set for v1, where usage is a controller of its own.
	accountingDir string
}

type quotaUse struct {
	cpus    float64 // the quota; 0 if there is none
	seconds float64 // CPU time used so far
}

// read looks at the quota anew each time, since a container can be resized.
func (c cgroup) read(root fs.FS) quotaUse {
	if c.accountingDir != "" {
		quota := number(fields(root, path.Join(c.dir, "cpu.cfs_quota_us")), 0)
		if quota <= 0 {
			return quotaUse{}
		}
		period := number(fields(root, path.Join(c.dir, "cpu.cfs_period_us")), 0)
		return newQuotaUse(quota, period, number(fields(root, path.Join(c.accountingDir, "cpuacct.usage")), 0)/1e9)
	}
	limit := fields(root, path.Join(c.dir, "cpu.max"))
	if number(limit, 0) <= 0 {
		return quotaUse{}
	}
	stat := fields(root, path.Join(c.dir, "cpu.stat"))
	return newQuotaUse(number(limit, 0), number(limit, 1), number(stat, slices.Index(stat, "usage_usec")+1)/1e6)
}

func newQuotaUse(quota, period, seconds float64) quotaUse {
	if period <= 0 || seconds <= 0 {
		return quotaUse{}
	}
	return quotaUse{cpus: quota / period, seconds: seconds}
}

// findCgroups lists this process's cgroup and its visible ancestors, any of
// which may hold the quota. A host with both versions keeps the CPU in v1.
func findCgroups(root fs.FS) []cgroup {
	own, mounts := text(root, "proc/self/cgroup"), text(root, "proc/self/mountinfo")
	var found []cgroup
	cpu, accounting := lineage(own, mounts, "cpu"), lineage(own, mounts, "cpuacct")
	for i := range min(len(cpu), len(accounting)) {
		found = append(found, cgroup{dir: cpu[i], accountingDir: accounting[i]})
	}
	if len(found) == 0 {
		for _, dir := range lineage(own, mounts, "") {
			found = append(found, cgroup{dir: dir})
		}
	}
	return found
}

// lineage returns the directories from the process's cgroup up to the mount
// point of a v1 controller, or of v2 if controller is empty.
func lineage(own, mounts, controller string) []string {
	group, ok := ownGroup(own, controller)
	if !ok {
		return nil
	}
	for line := range strings.Lines(mounts) {
		// "ID parent device root mount-point options... - type source super-options"
		before, after, _ := strings.Cut(line, " - ")
		mount, kind := strings.Fields(before), strings.Fields(after)
		if len(mount) < 5 || len(kind) < 3 {
			continue
		}
		v1 := kind[0] == "cgroup" && slices.Contains(strings.Split(kind[2], ","), controller)
		v2 := kind[0] == "cgroup2" && controller == ""
		// A container often sees only its own subtree, mounted at the usual place.
		below, inside := strings.CutPrefix(group+"/", strings.TrimSuffix(mount[3], "/")+"/")
		if !inside || (!v1 && !v2) {
			continue
		}
		dirs := []string{strings.TrimPrefix(mount[4], "/")}
		for name := range strings.FieldsFuncSeq(below, func(r rune) bool { return r == '/' }) {
			dirs = append(dirs, path.Join(dirs[len(dirs)-1], name))
		}
		slices.Reverse(dirs)
		return dirs
	}
	return nil
}

// ownGroup finds the controller among lines of the form "ID:controllers:path".
func ownGroup(own, controller string) (string, bool) {
	for line := range strings.Lines(own) {
		parts := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(parts) == 3 && slices.Contains(strings.Split(parts[1], ","), controller) {
			return parts[2], true
		}
	}
	return "", false
}
