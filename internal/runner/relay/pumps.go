package relay

import (
	"os"
	"sync"
	"time"

	"github.com/croft/croft/internal/core/terminal"
)

// quietEnd is how long output may be silent once the task is over. Only a process outside it can still hold the other end.
const quietEnd = 500 * time.Millisecond

// Files returns the task's standard input, output and error.
func (r *Relay) Files() (stdin, stdout, stderr uintptr) {
	task := r.ends.task
	return task[0].Fd(), task[1].Fd(), task[2].Fd()
}

// Begin connects the client to a task that has just started, and must end by a deadline.
func (r *Relay) Begin(deadline time.Time) {
	r.change(func() {
		r.deadline = deadline
		r.add(terminal.Begun, nil)
	})
	r.pumps.Go(r.feed)
	r.pumps.Go(func() {
		var draining sync.WaitGroup
		for kind, file := range r.ends.outputs {
			draining.Go(func() { r.drain(kind, file) })
		}
		draining.Wait()
		r.finish()
	})
}

// End says that the task's processes are gone, or will never start. The end follows the last of their output.
func (r *Relay) End() {
	begun := false
	r.change(func() { r.ending, begun = true, !r.deadline.IsZero() })
	r.ends.closeTask()
	for _, file := range r.ends.outputs {
		_ = file.SetReadDeadline(time.Now().Add(quietEnd)) // without one, Close ends the read
	}
	if !begun {
		r.finish()
	}
}

func (r *Relay) finish() {
	r.change(func() {
		r.add(terminal.Ended, nil)
		r.ended = true
	})
}

func (r *Relay) drain(kind terminal.Kind, file *os.File) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := file.Read(buffer)
		if err != nil {
			return
		}
		r.change(func() {
			for r.held >= mostOutput && !r.closed {
				r.changed.Wait()
			}
			if r.add(kind, buffer[:n]); r.ending {
				_ = file.SetReadDeadline(time.Now().Add(quietEnd))
			}
		})
	}
}

func (r *Relay) feed() {
	for {
		var data []byte
		r.change(func() {
			for len(r.input) == 0 && !r.eof && !r.closed {
				r.changed.Wait()
			}
			data, r.input = r.input, nil
		})
		if len(data) == 0 {
			r.ends.closeInput()
			return
		}
		_, _ = r.ends.input.Write(data) // what a task no longer reads is dropped
	}
}
