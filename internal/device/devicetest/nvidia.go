// Package devicetest is a stand-in nvidia-smi, for testing code that watches cards on machines that have none.
package devicetest

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/croft/croft/internal/core/gpu"
)

// script hangs for at most a minute, and stops hanging once its folder is removed.
const script = `#!/bin/sh
PATH=/usr/bin:/bin:$PATH
dir=$(dirname "$0")
echo "$*" >>"$dir/calls"
naps=0
while [ -e "$dir/hang" ]; do
	[ $((naps += 1)) -le 600 ] || exit 1
	sleep 0.1
done
case "$*" in
"-q -x") exec cat "$dir/query.xml" ;;
-L) exec cat "$dir/list.txt" ;;
esac
echo "Invalid combination of input arguments."
exit 2
`

// NVIDIA is an nvidia-smi that answers -q -x and -L. Its methods are safe for concurrent use.
type NVIDIA struct {
	// Dir holds the program. Put it first on PATH, or give it as a Prober's Path.
	Dir string

	t       testing.TB
	writing sync.Mutex
}

// NewNVIDIA returns a stand-in that reports no cards until Set is called, and lasts as long as t.
func NewNVIDIA(t testing.TB) *NVIDIA {
	t.Helper()
	n := &NVIDIA{Dir: t.TempDir(), t: t}
	Install(t, n.Dir, "nvidia-smi", script)
	n.Set()
	t.Cleanup(func() { n.Hang(false) })
	return n
}

// Install writes a script into dir as a program that is safe to run at once.
func Install(t testing.TB, dir, name, text string) {
	t.Helper()
	// A child forked during the write would hold the file open, and running it would fail as busy.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o700); err != nil {
		t.Fatal(err)
	}
}

// Set changes the cards in one step. They are numbered in the order given, whatever their
// Index. A card with a Fault is reported as lost, a Display process as a graphics one, and
// a nil figure as N/A. A card with no Usable memory is reported with none reserved.
func (n *NVIDIA) Set(cards ...gpu.Status) {
	n.t.Helper()
	n.writing.Lock()
	defer n.writing.Unlock()
	n.replace("list.txt", listing(cards))
	n.replace("query.xml", query(cards))
}

// Hang makes runs wait, or lets them answer, including those that are waiting now.
func (n *NVIDIA) Hang(hang bool) {
	n.t.Helper()
	file := filepath.Join(n.Dir, "hang")
	if hang {
		n.check(os.WriteFile(file, nil, 0o600))
	} else if err := os.Remove(file); !errors.Is(err, fs.ErrNotExist) {
		n.check(err)
	}
}

// Calls returns how many times the program has been started.
func (n *NVIDIA) Calls() int {
	n.t.Helper()
	calls, err := os.ReadFile(filepath.Join(n.Dir, "calls"))
	if !errors.Is(err, fs.ErrNotExist) {
		n.check(err)
	}
	return bytes.Count(calls, []byte("\n"))
}

func (n *NVIDIA) replace(name, text string) {
	n.t.Helper()
	file := filepath.Join(n.Dir, name)
	n.check(os.WriteFile(file+".new", []byte(text), 0o600))
	n.check(os.Rename(file+".new", file))
}

// check does not stop the test, which only the test's own goroutine may do.
func (n *NVIDIA) check(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Errorf("stand-in nvidia-smi: %v", err)
	}
}
