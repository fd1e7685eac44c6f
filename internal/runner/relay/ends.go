package relay

import (
	"fmt"
	"os"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/croft/croft/internal/core/terminal"
)

// ends are both sides of a task's pseudo-terminal, or of its three pipes. Closing
// one loses nothing, and may be repeated.
type ends struct {
	pty     bool
	task    [3]*os.File
	input   *os.File
	outputs map[terminal.Kind]*os.File
}

func openEnds(withPTY bool) (e ends, err error) {
	if withPTY {
		return openPTY()
	}
	e.outputs = map[terminal.Kind]*os.File{}
	e.task[0], e.input, err = os.Pipe()
	for i, kind := range []terminal.Kind{terminal.Stdout, terminal.Stderr} {
		if err == nil {
			e.outputs[kind], e.task[i+1], err = os.Pipe()
		}
	}
	if err != nil {
		e.closeTask()
		e.closeOwn()
	}
	return e, err
}

func openPTY() (ends, error) {
	blocking, tty, err := pty.Open()
	if err != nil {
		return ends{}, fmt.Errorf("opening a pseudo-terminal: %w", err)
	}
	defer blocking.Close() //nolint:errcheck // a copy is kept
	// Only a file that is non-blocking from the start can have its reads interrupted.
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		_ = tty.Close()
		return ends{}, err
	}
	_ = unix.SetNonblock(fd, true) // fails only for a bad descriptor
	master := os.NewFile(uintptr(fd), "pty")
	e := ends{pty: true, task: [3]*os.File{tty, tty, tty}, input: master, outputs: map[terminal.Kind]*os.File{terminal.Stdout: master}}
	eraseWholeCharacters(int(tty.Fd()))
	e.resize(terminal.Size{Rows: 24, Columns: 80})
	return e, nil
}

func (e ends) resize(size terminal.Size) {
	if raw, err := e.input.SyscallConn(); err == nil && e.pty {
		_ = raw.Control(func(fd uintptr) { // a terminal that has closed has no size
			_ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Columns})
		})
	}
}

func (e ends) closeTask() {
	for _, file := range e.task {
		_ = file.Close()
	}
}

// closeInput ends a pipe. A terminal's input ends only by what is typed.
func (e ends) closeInput() {
	if !e.pty {
		_ = e.input.Close()
	}
}

func (e ends) closeOwn() {
	_ = e.input.Close()
	for _, file := range e.outputs {
		_ = file.Close()
	}
}

// eraseWholeCharacters has Backspace remove all the bytes of a character. The terminal works without.
func eraseWholeCharacters(tty int) {
	if modes, err := unix.IoctlGetTermios(tty, getModes); err == nil {
		modes.Iflag |= unix.IUTF8
		_ = unix.IoctlSetTermios(tty, setModes, modes)
	}
}
