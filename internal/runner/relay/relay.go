// Package relay holds a shell's input and output in its runner's memory, and
// trades them with the client through a socket in the spool. Both buffers are
// bounded: a side that does not read holds up the one that writes.
package relay

import (
	"bytes"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/terminal"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/runner/spool"
)

const (
	mostOutput = 256 << 10
	// pieceCost is what a piece takes besides its data.
	pieceCost = 32
)

// Relay is safe for concurrent use.
type Relay struct {
	dir      spool.Dir
	beat     time.Duration
	listener *net.UnixListener
	// wake tells the runner that a client has come, or has seen the end.
	wake         func()
	calls, pumps sync.WaitGroup
	ends         ends

	mu      sync.Mutex
	changed *sync.Cond
	// pieces follow the forgotten ones, and take held bytes.
	pieces    []terminal.Piece
	forgotten int64
	held      int
	// input is the part of the bytes taken that the task has yet to be given.
	input    []byte
	taken    int64
	eof      bool
	size     terminal.Size
	deadline time.Time
	contact  time.Time

	attached, ending, ended, closed bool
}

// Open starts to answer calls. The client counts as last seen now.
func Open(dir spool.Dir, settings job.Terminal, wake func()) (*Relay, error) {
	r := &Relay{dir: dir, beat: terminal.Beat(settings.Reconnect), wake: wake, contact: time.Now()}
	r.changed = sync.NewCond(&r.mu)
	var err error
	if r.ends, err = openEnds(settings.PTY); err != nil {
		return nil, err
	}
	if err := r.listen(); err != nil {
		r.ends.closeTask()
		r.ends.closeOwn()
		return nil, err
	}
	return r, nil
}

// change runs f under the lock, and wakes all who wait.
func (r *Relay) change(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
	r.changed.Broadcast()
}

// Client returns when the client last called, and whether it ever has.
func (r *Relay) Client() (contact time.Time, attached bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.contact, r.attached
}

// Delivered reports whether the client has seen the end.
func (r *Relay) Delivered() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.ended && len(r.pieces) == 0
}

// Aside passes on what is printed before the task begins, unless that would mean waiting.
func (r *Relay) Aside(data []byte) {
	r.change(func() {
		if r.deadline.IsZero() && !r.ending && r.held < mostOutput {
			r.add(terminal.Stderr, data)
		}
	})
}

// Warn shows the client a sentence.
func (r *Relay) Warn(text string) { r.change(func() { r.add(terminal.Warning, []byte(text)) }) }

func (r *Relay) add(kind terminal.Kind, data []byte) {
	r.pieces, r.held = append(r.pieces, terminal.Piece{Kind: kind, Data: bytes.Clone(data)}), r.held+len(data)+pieceCost
}

// Close stops answering, and drops what has not been delivered.
func (r *Relay) Close() {
	r.change(func() { r.closed = true })
	_ = r.listener.Close()          // nothing is written to it
	_ = os.Remove(r.dir.Terminal()) // or else it goes with the spool
	r.ends.closeTask()
	r.ends.closeOwn()
	r.pumps.Wait()
	r.calls.Wait()
}

func (r *Relay) answer(ask terminal.Ask) terminal.Reply {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hear(ask)
	late := false
	defer time.AfterFunc(r.beat, func() { r.change(func() { late = true }) }).Stop()
	for !late && !r.closed && !r.ready(ask) {
		r.changed.Wait()
	}
	r.take(ask)
	reply := terminal.Reply{Taken: r.taken}
	if ask.Read && ask.Seen == r.forgotten {
		reply.Pieces = slices.Clone(r.pieces)
	}
	if !r.deadline.IsZero() {
		reply.Left = unit.Duration(max(0, time.Until(r.deadline)))
	}
	return reply
}

// hear takes in all of an Ask that needs no room.
func (r *Relay) hear(ask terminal.Ask) {
	// A read may have been overtaken by a newer size, so it gives only the first.
	if ask.Size != (terminal.Size{}) && ask.Size != r.size && !r.closed && (!ask.Read || !r.attached) {
		r.size = ask.Size
		r.ends.resize(ask.Size)
	}
	for ; r.forgotten < ask.Seen && len(r.pieces) > 0; r.forgotten++ {
		r.held -= len(r.pieces[0].Data) + pieceCost
		r.pieces = r.pieces[1:]
	}
	if !r.attached || r.ended && len(r.pieces) == 0 {
		r.wake()
	}
	r.contact, r.attached = time.Now(), true
	r.changed.Broadcast()
}

func (r *Relay) ready(ask terminal.Ask) bool {
	if ask.Read {
		return len(r.pieces) > 0 || r.ended
	}
	return len(ask.Input) == 0 || len(r.input) < terminal.LargestInput
}

// take keeps the part of the input that is new, if there is room and nothing before it is missing.
func (r *Relay) take(ask terminal.Ask) {
	known := r.taken - ask.At
	if known < 0 || known > int64(len(ask.Input)) || r.eof {
		return
	}
	if fresh := ask.Input[known:]; len(fresh) == 0 || len(r.input) < terminal.LargestInput {
		r.input, r.taken, r.eof = append(r.input, fresh...), r.taken+int64(len(fresh)), ask.EOF
		r.changed.Broadcast()
	}
}
