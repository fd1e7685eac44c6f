package proctree

import (
	"fmt"
	"os"
	"syscall"
)

// Succeed kills the process that last called it with this file, if that is still there, and takes its place.
func Succeed(path string) error {
	self, err := Self()
	if err != nil {
		return err
	}
	who, _ := os.Readlink(path)
	if last, err := ParseIdentity(who); err == nil && last != self && !last.End() {
		return fmt.Errorf("its forerunner, process %d, will not end", last.PID)
	}
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	return os.Symlink(self.String(), path)
}

// End kills the process if it is alive, and reports whether it is gone within killWait.
func (id Identity) End() bool {
	if id.Alive() {
		_ = id.Signal(syscall.SIGKILL) // it may have just gone by itself
	}
	for wait := newBackoff(killWait); id.Alive(); {
		if !wait.sleep() {
			return false
		}
	}
	return true
}
