package devicetest

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/croft/croft/internal/core/unit"
)

// migVariable makes a test binary that links this package act as the stand-in, on the folder that it names.
const migVariable = "CROFT_MIG_STAND_IN"

func init() {
	if dir := os.Getenv(migVariable); dir != "" {
		var text string
		status := 1
		if err := withMachine(dir, func(m *machine) { text, status = m.answer(os.Args[1:]) }); err != nil {
			text = err.Error() + "\n"
		}
		fmt.Print(text)
		os.Exit(status)
	}
}

// MIG is a stand-in nvidia-smi for A100-40GB cards in MIG mode. It keeps their instances in
// a file, so it serves any process that has Dir on its PATH while the test lasts. Like the
// driver, it refuses illegal layouts and the removal of an instance that is in use.
// Its methods are safe for concurrent use.
type MIG struct {
	// Dir holds the program. Put it first on PATH, or give it as a Prober's Path.
	Dir string

	t testing.TB
}

// Instance is a GPU instance of the stand-in.
type Instance struct {
	Card, ID, Start int
	Profile         string
	// UUID is its compute instance's, and empty if it has none.
	UUID string
	// Processes is the memory that each process in it uses, by PID.
	Processes map[int]unit.Bytes
}

// NewMIG returns a stand-in with this many cards and no instances. It fails t
// at the end if it was asked to switch MIG mode or to reset a card.
func NewMIG(t testing.TB, cards int) *MIG {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	m := &MIG{Dir: t.TempDir(), t: t}
	quote := func(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }
	// The race detector sleeps for a second at exit unless told not to.
	Install(t, m.Dir, "nvidia-smi", fmt.Sprintf("#!/bin/sh\n%s=%s GORACE=atexit_sleep_ms=0 exec %s \"$@\"\n", migVariable, quote(m.Dir), quote(self)))
	m.change(func(s *machine) { s.Cards, s.StepsLeft = cards, -1 })
	t.Cleanup(func() {
		if calls := m.Forbidden(); len(calls) > 0 {
			t.Errorf("nvidia-smi was asked to switch MIG mode or reset a card: %q", calls)
		}
	})
	return m
}

// Create makes a slice as an administrator would, and returns its UUID.
func (m *MIG) Create(card int, profile string, start int) (uuid string) {
	m.t.Helper()
	m.change(func(s *machine) {
		made, refusal := s.createInstance(card, fmt.Sprintf("%s:%d", profile, start))
		if refusal != nil {
			m.t.Errorf("stand-in nvidia-smi: %s", refusal.text)
			return
		}
		s.createCompute(made)
		uuid = made.UUID
	})
	return uuid
}

// StartProcess puts a process in the slice with this UUID.
func (m *MIG) StartProcess(slice string, pid int, memory unit.Bytes) {
	m.t.Helper()
	m.change(func(s *machine) {
		if at := slices.IndexFunc(s.Instances, func(i *Instance) bool { return i.UUID == slice }); at >= 0 && slice != "" {
			s.Instances[at].Processes[pid] = memory
		} else {
			m.t.Errorf("stand-in nvidia-smi: there is no slice %q", slice)
		}
	})
}

// EndProcess takes a process off the cards.
func (m *MIG) EndProcess(pid int) {
	m.t.Helper()
	m.change(func(s *machine) {
		for _, i := range s.Instances {
			delete(i.Processes, pid)
		}
	})
}

// Deny refuses every `nvidia-smi mig` command, listings included, as for a user without permission.
func (m *MIG) Deny(deny bool) { m.change(func(s *machine) { s.Denied = deny }) }

// FailAfter lets this many more instances be made or destroyed, counting GPU and compute
// instances apart, and then fails every change. A negative number ends that.
func (m *MIG) FailAfter(steps int) { m.change(func(s *machine) { s.StepsLeft = steps }) }

// Instances returns the GPU instances by card and position.
func (m *MIG) Instances() (instances []Instance) {
	m.change(func(s *machine) {
		for _, i := range s.Instances {
			instances = append(instances, *i)
		}
	})
	return instances
}

// Layout describes a card's instances, as in "2g.10gb@0 3g.20gb@4". One with no compute instance ends in "?".
func (m *MIG) Layout(card int) string {
	var parts []string
	for _, i := range m.Instances() {
		if part := fmt.Sprintf("%s@%d", i.Profile, i.Start); i.Card == card && i.UUID == "" {
			parts = append(parts, part+"?")
		} else if i.Card == card {
			parts = append(parts, part)
		}
	}
	return strings.Join(parts, " ")
}

// Calls returns how many runs so far had arguments that start with these words.
func (m *MIG) Calls(words string) (count int) {
	m.change(func(s *machine) {
		for args, times := range s.Calls {
			if words == "" || strings.HasPrefix(args+" ", words+" ") {
				count += times
			}
		}
	})
	return count
}

// Forbidden returns the arguments of the runs that would have switched MIG mode or reset a card.
func (m *MIG) Forbidden() (calls []string) {
	m.change(func(s *machine) { calls = s.Forbidden })
	return calls
}

// Rejected returns the arguments of the runs that asked for an illegal layout, or to destroy an instance in use.
func (m *MIG) Rejected() (calls []string) {
	m.change(func(s *machine) { calls = s.Rejected })
	return calls
}

func (m *MIG) change(do func(*machine)) {
	m.t.Helper()
	if err := withMachine(m.Dir, do); err != nil {
		m.t.Errorf("stand-in nvidia-smi: %v", err)
	}
}

// withMachine changes the state in dir under a lock. A run that is killed leaves the old state or the new.
func withMachine(dir string, do func(*machine)) error {
	lock, err := os.OpenFile(filepath.Join(dir, "lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	defer func() { _ = syscall.Flock(int(lock.Fd()), syscall.LOCK_UN) }()

	m, file := machine{Calls: map[string]int{}}, filepath.Join(dir, "state.json")
	data, err := os.ReadFile(file)
	if err == nil {
		err = json.Unmarshal(data, &m)
	}
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	do(&m)
	if data, err = json.Marshal(m); err != nil {
		return err
	}
	if err := os.WriteFile(file+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(file+".new", file)
}
