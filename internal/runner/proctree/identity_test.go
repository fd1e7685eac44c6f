package proctree

import (
	"errors"
	"os"
	"os/user"
	"syscall"
	"testing"
)

func TestIdentity(t *testing.T) {
	onSite(t, Site{}, func(f *fixture) {
		f.background("sh", "-c", "echo $$ >pid; exec sleep 60")
		id := f.process("pid")
		if parsed, err := ParseIdentity(id.String() + "\n"); err != nil || parsed != id || !parsed.Alive() {
			f.Errorf("%v came back as %v, %v", id, parsed, err)
		}
		for name, other := range map[string]Identity{
			"reused pid":   {PID: id.PID, Started: id.Started - 1, Boot: id.Boot},
			"earlier boot": {PID: id.PID, Started: id.Started, Boot: "earlier"},
			"zero value":   {},
		} {
			if other.Alive() || !errors.Is(other.Signal(0), os.ErrProcessDone) {
				f.Errorf("%s passes for a live process", name)
			}
		}
		f.must(id.Signal(syscall.SIGKILL))
		f.until("the zombie counts as dead", func() bool { return !id.Alive() })
	})
	if id, err := Self(); err != nil || !id.Alive() || id.Boot == "" {
		t.Errorf("Self gave %v, %v", id, err)
	}
	for _, bad := range []string{"", "12", "12:34", "0:1:b", "-1:1:b", "x:1:b", "1:x:b", "4294967295:1:b"} {
		if id, err := ParseIdentity(bad); err == nil {
			t.Errorf("%q was read as %v", bad, id)
		}
	}
}

func TestDescribe(t *testing.T) {
	onSite(t, Site{}, func(f *fixture) {
		pid := f.background("sleep", "60").Process.Pid
		f.until("the program is named", func() bool { _, command := Describe(pid); return command == "sleep" })
		owner, _ := Describe(pid)
		if me, err := user.Current(); err == nil && owner != me.Username && owner != me.Uid {
			f.Errorf("owner %q, want %q", owner, me.Username)
		}
	})
}
