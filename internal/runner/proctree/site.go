package proctree

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

// Mode names a way of tracking processes.
type Mode string

// The modes. Auto is only a wish: it asks Detect for the best there is.
const (
	Auto Mode = ""
	V2   Mode = "cgroup2"
	V1   Mode = "cgroup1"
	None Mode = "none"
)

// ParseMode reads a mode as a user writes it.
func ParseMode(s string) (Mode, error) {
	switch s {
	case "", "auto":
		return Auto, nil
	case "v2", string(V2):
		return V2, nil
	case "v1", string(V1):
		return V1, nil
	case string(None):
		return None, nil
	}
	return Auto, fmt.Errorf("unknown cgroup mode %q: use auto, v2, v1 or none", s)
}

// Site holds the folders under which cgroups may be made. The zero value means
// no cgroups. Store it with each allocation: Sweep needs the one it was opened with.
type Site struct {
	V2 string `json:"v2,omitempty"`
	// V2Memory says that cgroups made under V2 have the memory controller.
	V2Memory bool   `json:"v2_memory,omitempty"`
	V1Memory string `json:"v1_memory,omitempty"`
	// V1Tracking is used only where V2 is empty.
	V1Tracking string `json:"v1_tracking,omitempty"`
	// V1CPU is used only by Enlist, which does without it if it is not writable.
	V1CPU string `json:"v1_cpu,omitempty"`
	// Confined says that the caller's own cgroup holds no other work, as in a pod, so its OOM kills are the allocation's.
	Confined bool `json:"confined,omitempty"`
}

// Mode returns V2, V1 or None.
func (s Site) Mode() Mode {
	switch {
	case s.V2 != "":
		return V2
	case s.V1Tracking != "" || s.V1Memory != "":
		return V1
	}
	return None
}

// KernelLimitsMemory reports whether memory limits hold without sampling.
func (s Site) KernelLimitsMemory() bool { return s.V2Memory || s.V1Memory != "" }

// String describes the site in a phrase.
func (s Site) String() string {
	tracking, memory := "no cgroups", "memory limits checked by sampling"
	switch {
	case s.V2 != "" && s.V1Memory != "":
		tracking = "cgroup v2 with v1 memory"
	case s.V2 != "":
		tracking = "cgroup v2"
	case s.Mode() == V1:
		tracking = "cgroup v1"
	}
	if s.KernelLimitsMemory() {
		memory = "memory limits enforced by the kernel"
	}
	return tracking + ", " + memory
}

// cgroups returns every folder that the allocation may have made.
func (s Site) cgroups(m Mark) []string {
	var dirs []string
	for _, base := range []string{s.V2, s.V1Tracking, s.V1Memory, s.V1CPU} {
		if base != "" {
			dirs = append(dirs, filepath.Join(base, m.cgroupName()))
		}
	}
	return dirs
}

// RootVariable may hold the path of a delegated cgroup, as /proc/PID/cgroup writes it.
const RootVariable = "CROFT_CGROUP_ROOT"

// Detect finds the best site that is no better than want, by making cgroups
// under the caller's own and entering them. On cgroup v2, a caller that is
// alone in its cgroup is moved into a leaf of it, since the kernel gives the
// memory controller only to the children of an empty cgroup. RootVariable names
// a v2 cgroup to use in place of the caller's own, which is emptied likewise.
func Detect(want Mode) Site {
	var s Site
	if want == None {
		return s
	}
	own := ownCgroups()
	if dir := own[unified].dir; dir != "" && want != V1 {
		if filepath.Base(dir) == serverLeaf && dir != own[unified].mount {
			dir = filepath.Dir(dir)
		}
		movable := strconv.Itoa(os.Getpid())
		if root := os.Getenv(RootVariable); root != "" {
			dir, movable = filepath.Join(own[unified].mount, root), ""
		}
		if tryCgroup(dir, canSpawnInto) {
			s.V2, s.V2Memory = dir, enableMemory(dir, movable)
		}
	}
	if dir := own["memory"].dir; dir != "" && countsOOMKills(dir) && tryV1(dir) {
		s.V1Memory = dir
	}
	for _, controller := range []string{"pids", "freezer"} {
		dir := own[controller].dir
		if s.V2 == "" && dir != "" && dir != s.V1Memory && tryV1(dir) {
			s.V1Tracking = dir
			break
		}
	}
	if dir := own["cpu"].dir; s.Mode() != None && dir != s.V1Memory && dir != s.V1Tracking {
		s.V1CPU = dir
	}
	return s
}

// tryCgroup runs try on a new cgroup under base, which it then removes.
func tryCgroup(base string, try func(dir string) bool) bool {
	dir := filepath.Join(base, NewMark().cgroupName())
	if os.Mkdir(dir, 0o755) != nil {
		return false
	}
	defer func() { _ = removeCgroup(dir) }()
	return try(dir)
}

func canSpawnInto(dir string) bool {
	fd, err := openFD(dir, os.O_RDONLY)
	if err != nil {
		return false
	}
	defer closeFD(&fd)
	return trySpawnInto(fd) == nil
}

// countsOOMKills is false on old kernels, which would kill without saying why,
// and in sandboxes that only imitate cgroups. Sampling serves both better.
func countsOOMKills(dir string) bool {
	return slices.Contains(readWords(filepath.Join(dir, "memory.oom_control")), "oom_kill")
}

func tryV1(home string) bool {
	return tryCgroup(home, func(dir string) (ok bool) {
		Run(func() {
			if d, err := openDoor(dir, home); err == nil {
				defer d.close()
				ok = d.enter() == nil && d.leave() == nil
			}
		})
		return ok
	})
}

// serverLeaf is where the server, and so its runners, live once Detect has
// emptied their cgroup. A server that starts there uses the parent.
const serverLeaf = "croft-server"

// enableMemory reports whether children of dir have the memory controller,
// and arranges it if dir holds at most one process, which is movable if that is set.
func enableMemory(dir, movable string) bool {
	control := filepath.Join(dir, "cgroup.subtree_control")
	if slices.Contains(readWords(control), "memory") {
		return true
	}
	if !slices.Contains(readWords(filepath.Join(dir, "cgroup.controllers")), "memory") {
		return false
	}
	procs := filepath.Join(dir, "cgroup.procs")
	inside := readWords(procs)
	if len(inside) == 0 {
		return writeFile(control, "+memory") == nil
	}
	if len(inside) > 1 || movable != "" && inside[0] != movable {
		return false
	}
	leaf := filepath.Join(dir, serverLeaf)
	made := os.Mkdir(leaf, 0o755) == nil
	if writeFile(filepath.Join(leaf, "cgroup.procs"), inside[0]) == nil && writeFile(control, "+memory") == nil {
		return true
	}
	_ = writeFile(procs, inside[0])
	if made {
		_ = os.Remove(leaf)
	}
	return false
}
