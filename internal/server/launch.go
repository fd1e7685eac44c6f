package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/backend/host"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/home"
)

// BackgroundFlag is the flag of `croft serve` under which a command starts the server.
const BackgroundFlag = "background"

const (
	// readyFD is the pipe on which a background server says that it is ready, or why not.
	readyFD   = 3
	readyWord = "ready"
	// startTime allows for a large queue on a slow disk.
	startTime = time.Minute
	// A task waits this long for someone else to start the server.
	inTaskWait = 30 * time.Second
	inTaskPoll = 100 * time.Millisecond
	largestLog = 4 << 20
)

// Dial connects to the home's server, if there is one.
func Dial(ctx context.Context, h home.Home) (net.Conn, error) {
	return (&net.Dialer{}).DialContext(ctx, "unix", h.Socket)
}

// Absent reports whether an error from Dial means that no server is running.
func Absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ECONNRESET)
}

// Connect connects to the home's server, and starts it if need be. Of many
// commands at once, one starts it and the others wait.
func Connect(ctx context.Context, h home.Home) (net.Conn, error) {
	const mostKilled = 20
	killed, began, inTask := 0, time.Now(), sync.OnceValue(func() bool { return host.InTask(h.Dir) })
	for {
		conn, err := Dial(ctx, h)
		if err == nil || !Absent(err) && !errors.Is(err, syscall.EAGAIN) {
			return conn, err
		}
		if time.Since(began) > startTime {
			return nil, fmt.Errorf("the server did not start within %s; see %s", startTime, h.Log())
		}
		if inTask() {
			time.Sleep(inTaskPoll)
			if time.Since(began) < inTaskWait {
				continue
			}
			return nil, errors.New("the server is not running, and one started from inside a task would die with it; run any croft command outside the task")
		}
		if err := start(ctx, h); errors.Is(err, errDied) && killed < mostKilled {
			killed++
		} else if err != nil {
			return nil, err
		}
	}
}

var errDied = errors.New("the server died as it started")

// start starts a server or, if another command is doing so, waits a moment.
func start(ctx context.Context, h home.Home) error {
	lock, err := h.TryLock(home.Starting)
	if lock == nil {
		time.Sleep(lockPoll)
		return err
	}
	defer lock.Release()
	if conn, err := Dial(ctx, h); err == nil {
		return conn.Close()
	}
	ready, err := spawn(h)
	if err != nil {
		return fmt.Errorf("starting the server: %w", err)
	}
	defer ready.Close()                                  //nolint:errcheck // only read
	_ = ready.SetReadDeadline(time.Now().Add(startTime)) // pipes support it
	word, err := io.ReadAll(ready)
	status, message, _ := strings.Cut(string(word), " ")
	switch {
	case err != nil:
		return fmt.Errorf("waiting for the server to start: %w; see %s", err, h.Log())
	case status == readyWord:
		return nil
	case status == "":
		return fmt.Errorf("%w; see %s", errDied, h.Log())
	case status == refusedWord:
		return refuse.Wrap(errors.New(message))
	}
	return fmt.Errorf("the server could not start: %s", message)
}

const (
	refusedWord = "refused"
	failedWord  = "failed"
)

func spawn(h home.Home) (ready *os.File, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	ready, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close() //nolint:errcheck // the server has its own copy
	cmd := exec.Command(self, "serve", "--"+BackgroundFlag)
	cmd.Env, cmd.ExtraFiles = append(os.Environ(), "CROFT_HOME="+h.Dir), []*os.File{theirs}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if info, err := os.Stat(h.Log()); err == nil && info.Size() > largestLog {
		_ = os.Rename(h.Log(), h.Log()+".old") // or else it grows
	}
	if log, err := os.OpenFile(h.Log(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err == nil {
		defer log.Close() //nolint:errcheck // the server has its own copy
		cmd.Stderr = log
	}
	keepDescriptors()
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, ready.Close())
	}
	go cmd.Wait() //nolint:errcheck // only reaps a server that dies before this command ends
	return ready, nil
}

// keepDescriptors stops what this process inherited from reaching the server,
// where it would hold a script's pipe or lock open for good.
func keepDescriptors() {
	entries, _ := os.ReadDir("/dev/fd")
	for _, entry := range entries {
		if fd, err := strconv.Atoi(entry.Name()); err == nil && fd > 2 {
			syscall.CloseOnExec(fd)
		}
	}
}

// ServeInBackground is Serve for a server that Connect started.
func ServeInBackground(ctx context.Context, h home.Home, log *slog.Logger) error {
	syscall.CloseOnExec(readyFD)
	ready := os.NewFile(readyFD, "ready")
	say := func(words string) {
		// These fail if the command has gone or has been answered, and neither matters.
		_, _ = ready.WriteString(words)
		_ = ready.Close()
	}
	err := Serve(ctx, h, Options{Log: log, Limits: api.DefaultLimits(), Ready: func() { say(readyWord) }})
	switch {
	case err == nil || errors.Is(err, ErrRunning):
		say(readyWord)
		return nil
	case refuse.Is(err):
		say(refusedWord + " " + err.Error())
	default:
		say(failedWord + " " + err.Error())
	}
	return err
}

// AwaitExit returns once the home's server has let go of it, or another has taken its place.
func AwaitExit(ctx context.Context, h home.Home) error {
	lock, err := lockHome(ctx, h)
	if lock != nil {
		lock.Release()
	}
	if errors.Is(err, ErrRunning) {
		return nil
	}
	return err
}
