package proctree

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// Of is the part of a site that Delegate gives to an account.
func (s Site) Of(uid int) Site {
	for _, dir := range []*string{&s.V2, &s.V1Memory, &s.V1Tracking, &s.V1CPU} {
		if *dir != "" {
			*dir = filepath.Join(*dir, cgroupPrefix+"user-"+strconv.Itoa(uid))
		}
	}
	return s
}

// Delegate makes an account's part of a site, and moves a child of the caller
// there. The account can then make cgroups below it, but cannot change its limits
// or leave it. Runners do without a part for which this failed.
func (s Site) Delegate(uid, gid, child int) error {
	part, pid := s.Of(uid), strconv.Itoa(child)
	var errs []error
	if dir := part.V2; dir != "" {
		errs = append(errs, giveCgroup(dir, uid, gid, "cgroup.procs", "cgroup.threads", "cgroup.subtree_control"))
		if s.V2Memory {
			errs = append(errs, writeFile(filepath.Join(dir, "cgroup.subtree_control"), "+memory"))
			_ = writeFile(filepath.Join(s.V2, "cgroup.subtree_control"), "+cpu") // only Enlist would miss it
		}
		leaf := filepath.Join(dir, serverLeaf)
		errs = append(errs, giveCgroup(leaf, uid, gid), writeFile(filepath.Join(leaf, "cgroup.procs"), pid))
	}
	for _, dir := range []string{part.V1Memory, part.V1Tracking} {
		if dir != "" {
			errs = append(errs, giveCgroup(dir, uid, gid, "cgroup.procs", "tasks"), writeFile(filepath.Join(dir, "cgroup.procs"), pid))
		}
	}
	if part.V1CPU != "" {
		_ = giveCgroup(part.V1CPU, uid, gid) // Detect has not tried it
	}
	return errors.Join(errs...)
}

func giveCgroup(dir string, uid, gid int, files ...string) error {
	if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	errs := []error{os.Chown(dir, uid, gid)}
	for _, name := range files {
		errs = append(errs, os.Chown(filepath.Join(dir, name), uid, gid))
	}
	return errors.Join(errs...)
}

// Withdraw removes what Delegate made, as far as nothing is left in it.
func (s Site) Withdraw(uid int) {
	part := s.Of(uid)
	if part.V2 != "" && errors.Is(unix.Rmdir(filepath.Join(part.V2, serverLeaf)), unix.EBUSY) {
		return // a runner is left, and may yet need the others
	}
	for _, dir := range []string{part.V2, part.V1Memory, part.V1Tracking, part.V1CPU} {
		if dir != "" && errors.Is(unix.Rmdir(dir), unix.EBUSY) {
			return
		}
	}
}
