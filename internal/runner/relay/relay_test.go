package relay

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/terminal"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/runner/spool"
)

// echoing returns the spool of a relay whose task copies its input to its output. Its path is too long for a socket.
func echoing(t *testing.T) spool.Dir {
	t.Helper()
	dir := spool.Dir(filepath.Join(t.TempDir(), strings.Repeat("d", longestPath)))
	if err := os.Mkdir(string(dir), 0o700); err != nil {
		t.Fatal(err)
	}
	r, err := Open(dir, job.Terminal{Reconnect: unit.Duration(20 * time.Millisecond)}, func() {})
	if err != nil {
		t.Fatal(err)
	}
	r.Begin(time.Now().Add(time.Hour))
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = io.Copy(r.ends.task[1], r.ends.task[0]) // Close ends it
		r.End()
	}()
	t.Cleanup(func() { r.Close(); <-done })
	return dir
}

func call(t *testing.T, dir spool.Dir, ask terminal.Ask) terminal.Reply {
	t.Helper()
	reply, err := Call(t.Context(), dir, ask)
	if err != nil {
		t.Fatal(err)
	}
	return reply
}

func TestLostRepliesAndLateRepeatsChangeNothing(t *testing.T) {
	dir, random := echoing(t), rand.New(rand.NewPCG(1, 2))
	input := make([]byte, 3*mostOutput)
	_, _ = rand.NewChaCha8([32]byte{}).Read(input)
	var output []byte
	var asked []terminal.Ask
	var at, seen int64
	for ended := false; !ended; {
		ask := terminal.Ask{Read: true, Seen: seen}
		if random.IntN(2) == 0 {
			to := min(int64(len(input)), at+random.Int64N(terminal.LargestInput))
			ask = terminal.Ask{At: at, Input: input[at:to], EOF: to == int64(len(input))}
		}
		asked = append(asked, ask)
		if random.IntN(3) == 0 {
			call(t, dir, asked[random.IntN(len(asked))])
		}
		reply := call(t, dir, ask)
		if random.IntN(3) == 0 {
			continue
		}
		at = reply.Taken
		for _, piece := range reply.Pieces {
			output, seen, ended = append(output, piece.Data...), seen+1, piece.Kind == terminal.Ended
		}
	}
	if !bytes.Equal(output, input) {
		t.Errorf("%d bytes came back, which differ from the %d sent", len(output), len(input))
	}
}

func TestAClientThatDoesNotReadHoldsTheTaskUp(t *testing.T) {
	dir, piece := echoing(t), make([]byte, terminal.LargestInput)
	var at int64
	for range 40 {
		at = call(t, dir, terminal.Ask{At: at, Input: piece}).Taken
	}
	if at == 0 || at > 4*mostOutput {
		t.Errorf("it took %d bytes", at)
	}
	if taken := call(t, dir, terminal.Ask{At: 1 << 40, Input: piece}).Taken; taken != at {
		t.Errorf("after a gap it has %d bytes, not %d", taken, at)
	}
}

func TestALateReadDoesNotUndoAResize(t *testing.T) {
	dir := spool.Dir(t.TempDir())
	r, err := Open(dir, job.Terminal{PTY: true}, func() {})
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	read := terminal.Ask{Read: true, Size: terminal.Size{Rows: 30, Columns: 100}}
	for i, c := range []struct {
		ask  terminal.Ask
		rows int
	}{{read, 30}, {terminal.Ask{Size: terminal.Size{Rows: 41, Columns: 77}}, 41}, {read, 41}} {
		call(t, dir, c.ask)
		if rows, _, err := pty.Getsize(r.ends.task[0]); err != nil || rows != c.rows {
			t.Errorf("after call %d it has %d rows, not %d: %v", i, rows, c.rows, err)
		}
	}
}
