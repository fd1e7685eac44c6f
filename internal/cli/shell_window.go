package cli

import (
	"bytes"
	"fmt"
	"os"
	"sync"

	"golang.org/x/term"

	"github.com/croft/croft/internal/core/terminal"
)

const (
	enterFullScreen = "\x1b[?1049h"
	leaveFullScreen = "\x1b[?1049l"
	// plainModes undoes what a program that was killed may have left: colours, a hidden cursor,
	// other keys, bracketed paste, and reports of the mouse and focus.
	plainModes = "\x1b[0m\x1b[?25h\x1b[?1l\x1b>\x1b[?2004l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?1004l"
)

// window is the user's terminal while a shell has it. It is safe for concurrent use.
type window struct {
	notices screen

	mu sync.Mutex
	// saved is nil unless the terminal is raw.
	saved    *term.State
	restored bool
	// tail is the end of the output, in which a sequence may have begun.
	tail       []byte
	fullScreen bool
}

// size is zero without a terminal.
func (*window) size() terminal.Size {
	columns, rows, _ := term.GetSize(int(os.Stdin.Fd()))
	return terminal.Size{Rows: uint16(rows), Columns: uint16(columns)}
}

func (w *window) makeRaw() (err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.restored {
		w.saved, err = term.MakeRaw(int(os.Stdin.Fd()))
	}
	return err
}

// restore gives the terminal back for good, and may be repeated.
func (w *window) restore() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.restored = true; w.saved == nil {
		return
	}
	_ = term.Restore(int(os.Stdin.Fd()), w.saved) // fails if the terminal has closed
	midLine := w.midLine()
	if w.saved = nil; !screenOf(os.Stdout).terminal {
		return
	}
	undo := plainModes
	if w.fullScreen {
		undo = leaveFullScreen + undo
	} else if midLine {
		undo += "\n"
	}
	_, _ = os.Stdout.WriteString(undo)
}

func (w *window) midLine() bool {
	return w.saved != nil && len(w.tail) > 0 && !bytes.HasSuffix(w.tail, []byte("\n"))
}

func (w *window) write(data []byte) error {
	w.mu.Lock()
	seen := append(w.tail, data...) //nolint:gocritic // tail is replaced below
	if entered, left := bytes.LastIndex(seen, []byte(enterFullScreen)), bytes.LastIndex(seen, []byte(leaveFullScreen)); entered != left {
		w.fullScreen = entered > left
	}
	w.tail = bytes.Clone(seen[max(0, len(seen)-len(enterFullScreen)):])
	w.mu.Unlock()
	_, err := os.Stdout.Write(data)
	return err
}

func (w *window) say(text string) { w.line(w.notices.paint(dim, "croft: ") + printable(text)) }

func (w *window) warn(text string) {
	if text = w.notices.paint(yellow, "croft: warning: "+printable(text)); w.notices.terminal {
		text += "\a"
	}
	w.line(text)
}

// line writes a line of its own, among the shell's.
func (w *window) line(text string) {
	w.mu.Lock()
	switch {
	case w.saved == nil || !w.notices.terminal:
		text += "\n"
	case w.fullScreen: // on the last row, without scrolling or moving the program's cursor
		text = "\x1b7\x1b[999H\x1b[0m\x1b[2K\x1b[?7l" + text + "\x1b[?7h\x1b8"
	case w.midLine():
		text, w.tail = "\r\n"+text+"\r\n", nil
	default:
		text += "\r\n"
	}
	w.mu.Unlock()
	fmt.Fprint(os.Stderr, text)
}
