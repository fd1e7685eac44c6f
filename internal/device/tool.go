package device

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// maxOutput bounds each of a tool's two streams. Eight B200s print 350 KiB of XML.
const maxOutput = 16 << 20

var errTooMuch = errors.New("printed more than 16 MiB")

// tool is a vendor's program that was found on this machine.
type tool struct{ name, path string }

// findTools returns those of names that are in the folders of path. It skips relative
// folders, where the tool would be whatever the working directory holds.
func findTools(path string, names []string) []tool {
	var tools []tool
	for _, name := range names {
		for _, folder := range filepath.SplitList(path) {
			if !filepath.IsAbs(folder) {
				continue
			}
			if file, err := exec.LookPath(filepath.Join(folder, name)); err == nil {
				tools = append(tools, tool{name, file})
				break
			}
		}
	}
	return tools
}

// turns maps a tool's path to a channel that is full while the tool is in use.
var turns sync.Map

// alone calls read once no other call is using t, and gives up on it when ctx ends.
// A process stuck in the driver cannot be killed; its call then keeps the turn until
// the process is gone, which is what stops copies from piling up.
func alone[T report | output](ctx context.Context, t tool, read func(context.Context, tool) T) (result T, answered bool) {
	stored, _ := turns.LoadOrStore(t.path, make(chan struct{}, 1))
	turn := stored.(chan struct{})
	select {
	case turn <- struct{}{}:
	case <-ctx.Done():
		return result, false
	}
	answer := make(chan T, 1)
	go func() {
		defer func() { <-turn }()
		answer <- read(ctx, t)
	}()
	select {
	case r := <-answer:
		return r, true
	case <-ctx.Done():
	}
	select {
	case r := <-answer:
		return r, true
	case <-time.After(killGrace):
		return result, false
	}
}

// output is what a tool printed, which may be usable even when err is set.
type output struct {
	stdout, stderr string
	err            error
}

// run returns when the tool exits, and kills it when ctx ends or it prints too much.
// Whatever it leaves in its process group is killed too.
func (t tool) run(ctx context.Context, args ...string) output {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stdout, err := newCapture(cancel)
	if err != nil {
		return output{err: err}
	}
	stderr, err := newCapture(cancel)
	if err != nil {
		stdout.finish()
		return output{err: err}
	}

	cmd := exec.CommandContext(ctx, t.path, args...)
	cmd.Stdout, cmd.Stderr = stdout.writer, stderr.writer
	cmd.Env = slices.DeleteFunc(os.Environ(), hidesCards)
	cmd.SysProcAttr = toolAttributes()
	// The parent-death signal follows the thread that started the child.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err = cmd.Start(); err == nil {
		err = cmd.Wait()
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // fails in the usual case of an empty group
	}
	out := output{stdout: stdout.finish(), stderr: stderr.finish(), err: err}
	if errors.Is(context.Cause(ctx), errTooMuch) {
		return output{err: errTooMuch}
	}
	return out
}

// hidesCards reports whether a variable could make a tool list only some of the cards.
func hidesCards(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return strings.HasSuffix(name, "_VISIBLE_DEVICES") || name == "GPU_DEVICE_ORDINAL"
}

// complaint is the warning for a run of t that gave nothing usable.
func (t tool) complaint(ctx context.Context, out output) string {
	if ctx.Err() != nil {
		return silence(ctx, t.name)
	}
	what := "printed something that croft cannot read"
	said := firstLine(out.stdout + "\n" + out.stderr)
	switch {
	case errors.Is(out.err, errTooMuch):
		what = out.err.Error()
	case out.err != nil:
		what = fmt.Sprintf("failed (%v)", out.err)
		said = firstLine(out.stderr + "\n" + out.stdout)
	case said == "":
		what = "printed nothing"
	}
	if said != "" {
		what += fmt.Sprintf(": %.200q", said)
	}
	advice := "run " + t.path + " by hand, and check that the driver is loaded"
	if strings.Contains(said, "version mismatch") {
		advice = "the driver was upgraded while it was loaded, so reboot the machine"
	}
	return fmt.Sprintf("%s %s; %s", t.name, what, advice)
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return strings.TrimSpace(line)
}

// capture collects one stream without waiting for its end, which never comes
// if the tool leaves a child holding the pipe.
type capture struct {
	reader, writer *os.File
	text           chan string
}

func newCapture(stop context.CancelCauseFunc) (*capture, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	c := &capture{reader, writer, make(chan string, 1)}
	go func() {
		var text bytes.Buffer
		if _, err := io.CopyN(&text, reader, maxOutput+1); errors.Is(err, os.ErrDeadlineExceeded) {
			drain(reader, &text)
		}
		if text.Len() > maxOutput {
			stop(errTooMuch)
		}
		c.text <- text.String()
	}()
	return c, nil
}

// finish returns all that has been written so far.
func (c *capture) finish() string {
	// Closing our own pipe cannot fail, and without a deadline the read still ends with the stream.
	_ = c.writer.Close()
	_ = c.reader.SetReadDeadline(time.Now())
	text := <-c.text
	_ = c.reader.Close()
	return text
}

// drain takes what the pipe holds now. The pipe is non-blocking, as it has had a deadline.
func drain(pipe *os.File, text *bytes.Buffer) {
	raw, err := pipe.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) { // fails only on a closed file
		chunk := make([]byte, 64<<10)
		for text.Len() <= maxOutput {
			n, _ := syscall.Read(int(fd), chunk)
			if n <= 0 {
				return
			}
			text.Write(chunk[:n])
		}
	})
}
