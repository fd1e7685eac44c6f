package proctree

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// A door lets one thread into a v1 cgroup and back. A child forked in between
// is born inside, so nothing that it starts can slip out, as it could if it
// were moved after the fork.
type door struct{ in, out int }

func openDoor(dir, home string) (*door, error) {
	if home == "" {
		return nil, fs.ErrNotExist
	}
	in, inErr := openFD(filepath.Join(dir, "tasks"), unix.O_WRONLY)
	out, outErr := openFD(filepath.Join(home, "tasks"), unix.O_WRONLY)
	d := &door{in: in, out: out}
	if err := errors.Join(inErr, outErr); err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

func (d *door) enter() error { return moveThread(d.in) }

func (d *door) leave() error { return moveThread(d.out) }

func (d *door) close() {
	if d != nil {
		closeFD(&d.in)
		closeFD(&d.out)
	}
}

// moveThread names the thread as 0, for which the kernel skips a global lock
// that takes milliseconds.
func moveThread(tasks int) error {
	_, err := unix.Write(tasks, []byte{'0'})
	return err
}

func childCgroups(dir string) []string {
	entries, _ := os.ReadDir(dir)
	var dirs []string
	for _, e := range entries {
		if e.IsDir() {
			dirs = append(dirs, filepath.Join(dir, e.Name()))
		}
	}
	return dirs
}

// cgroupPids lists the processes in a cgroup and in those below it.
func cgroupPids(dir string) []int {
	pids := parsePids(readWords(filepath.Join(dir, "cgroup.procs")))
	// A folder has two links and one for each subfolder, which saves listing it.
	var st unix.Stat_t
	if unix.Stat(dir, &st) == nil && st.Nlink != 2 {
		for _, child := range childCgroups(dir) {
			pids = append(pids, cgroupPids(child)...)
		}
	}
	return pids
}

// condemnCgroup does what the kernel offers against processes that fork faster
// than they can be listed: it kills them at once, or else freezes them or
// forbids forks. The caller still signals each, and never reuses the cgroup.
func condemnCgroup(dir string) {
	for _, step := range [][2]string{{"cgroup.kill", "1"}, {"cgroup.freeze", "1"}, {"pids.max", "0"}} {
		if writeFile(filepath.Join(dir, step[0]), step[1]) == nil {
			return
		}
	}
}

// removeCgroupNow removes a cgroup and those below it. Success proves that
// they held no process.
func removeCgroupNow(dir string) error {
	err := unix.Rmdir(dir)
	if errors.Is(err, unix.EBUSY) {
		for _, child := range childCgroups(dir) {
			_ = removeCgroupNow(child)
		}
		err = unix.Rmdir(dir)
	}
	if err == nil || gone(err) {
		return nil
	}
	return &fs.PathError{Op: "remove cgroup", Path: dir, Err: err}
}

// removeCgroup allows for a process that has been reaped but has not quite
// left its cgroup.
func removeCgroup(dir string) error {
	wait := newBackoff(100 * time.Millisecond)
	for {
		if err := removeCgroupNow(dir); !errors.Is(err, unix.EBUSY) || !wait.sleep() {
			return err
		}
	}
}

// RemoveCgroups removes what is left of an allocation's cgroups after its
// runner exited cleanly. It kills nothing, and leaves a cgroup that is in use.
func RemoveCgroups(s Site, m Mark) {
	for _, dir := range s.cgroups(m) {
		_ = removeCgroupNow(dir)
	}
}
