package proctree

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// unified is the key of the v2 hierarchy, which names no controller.
const unified = ""

// A position is a process's cgroup in one hierarchy.
type position struct {
	mount string // the highest cgroup that is visible
	dir   string
}

// upwards returns the cgroup and its visible ancestors.
func (p position) upwards() []string {
	if p.dir == "" {
		return nil
	}
	dirs := []string{p.dir}
	for dir := p.dir; len(dir) > len(p.mount); {
		dir = filepath.Dir(dir)
		dirs = append(dirs, dir)
	}
	return dirs
}

// cgroupsOf returns the text of /proc/PID/cgroup, which is empty on a system
// without cgroups.
func cgroupsOf(pid int) string {
	text, _ := readFile("/proc/" + strconv.Itoa(pid) + "/cgroup")
	return text
}

// ownCgroups returns the caller's position by controller.
func ownCgroups() map[string]position {
	mounts, _ := readFile("/proc/self/mountinfo")
	return locate(cgroupsOf(os.Getpid()), mounts)
}

var unescapeMount = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// locate joins the texts of /proc/PID/cgroup and /proc/PID/mountinfo.
func locate(cgroups, mountinfo string) map[string]position {
	paths := map[string]string{}
	for line := range strings.Lines(cgroups) {
		parts := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		// A path through ".." is outside the cgroup namespace, and so out of reach.
		if len(parts) == 3 && !slices.Contains(strings.Split(parts[2], "/"), "..") {
			for controller := range strings.SplitSeq(parts[1], ",") {
				paths[controller] = parts[2]
			}
		}
	}
	found := map[string]position{}
	for line := range strings.Lines(mountinfo) {
		before, after, ok := strings.Cut(line, " - cgroup")
		if !ok {
			continue
		}
		fields, options := strings.Fields(before), strings.Fields(after)
		if len(fields) < 5 || len(options) == 0 {
			continue
		}
		controllers := []string{unified}
		if !strings.HasPrefix(after, "2 ") {
			controllers = strings.Split(options[len(options)-1], ",")
		}
		root, mount := unescapeMount.Replace(fields[3]), unescapeMount.Replace(fields[4])
		for _, controller := range controllers {
			if rel, err := filepath.Rel(root, paths[controller]); err == nil && filepath.IsLocal(rel) {
				found[controller] = position{mount: mount, dir: filepath.Join(mount, rel)}
			}
		}
	}
	return found
}
