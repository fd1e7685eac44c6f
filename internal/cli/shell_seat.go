package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/terminal"
)

const (
	// redialPause is the time between tries of a call that failed.
	redialPause = 100 * time.Millisecond
	// worthAWord is how long calls may fail before the user is told.
	worthAWord = 2 * time.Second
	// lateReply is how much longer than a beat a call may take before it is made again.
	lateReply = 10 * time.Second
)

var (
	errStarted = errors.New("the job has started")
	errOver    = errors.New("the shell is over")
	errCutOff  = errors.New("was cut off")
)

// seat is the client's side of a shell.
type seat struct {
	*app
	job      api.Job
	settings job.Terminal
	window   *window
	// begun is closed when the task begins. Nothing is read from the user before that.
	begun chan struct{}
}

func newSeat(a *app, j api.Job, settings job.Terminal) *seat {
	return &seat{app: a, job: j, settings: settings, window: &window{notices: a.notices}, begun: make(chan struct{})}
}

// attend returns the job when it is over.
func (s *seat) attend(ctx context.Context) (api.Job, error) {
	w := s.newWatcher(nil)
	j, err := s.client.Stream(ctx, s.job.ID, api.Stream{Follow: true, Quiet: true}, untilStarted{w})
	if w.erase(); !errors.Is(err, errStarted) {
		return j, err
	}
	talking, stop := context.WithCancel(ctx)
	var sender sync.WaitGroup
	sender.Go(func() { s.sendInput(talking) })
	err = s.showOutput(talking)
	stop()
	sender.Wait()
	if s.window.restore(); err != nil && !errors.Is(err, errOver) {
		return j, err
	}
	return s.newWatcher(nil).follow(ctx, j, api.Stream{})
}

// untilStarted shows why a job waits.
type untilStarted struct{ *watcher }

func (u untilStarted) Progress(j api.Job) error {
	if j.Tasks.Running > 0 {
		return errStarted
	}
	return u.watcher.Progress(j)
}

// ask repeats a call until it is answered, or the runner must have given up. say is told of a long outage.
func (s *seat) ask(ctx context.Context, ask terminal.Ask, say func(string)) (terminal.Reply, error) {
	var failing time.Time
	for told := false; ; time.Sleep(redialPause) {
		ask.Size = s.window.size()
		brief, cancel := context.WithTimeout(ctx, terminal.Beat(s.settings.Reconnect)+lateReply)
		reply, err := s.client.Terminal(brief, s.job.ID, ask)
		if cancel(); err == nil && reply.Trouble != "" {
			err = errors.New(reply.Trouble)
		}
		if failing.IsZero() {
			failing = time.Now()
		}
		switch away := time.Since(failing); {
		case ctx.Err() != nil || refuse.Is(err):
			return reply, errors.Join(ctx.Err(), err)
		case reply.Over:
			return reply, errOver
		case err == nil:
			if told {
				say("reconnected")
			}
			return reply, nil
		case away > s.settings.Reconnect.Std()+worthAWord:
			return reply, fmt.Errorf("%s %w for %s, and so has ended: %w", title(s.job), errCutOff, s.settings.Reconnect, err)
		case away > worthAWord && !told:
			told = true
			say(fmt.Sprintf("the connection is lost, and the shell waits %s for it: %v", s.settings.Reconnect, err))
		}
	}
}

func (s *seat) showOutput(ctx context.Context) error {
	ask := terminal.Ask{Read: true}
	for {
		reply, err := s.ask(ctx, ask, s.window.say)
		if err != nil {
			return err
		}
		deadline := time.Now().Add(reply.Left.Std())
		for _, piece := range reply.Pieces {
			if ask.Seen++; piece.Kind == terminal.Ended {
				brief, cancel := context.WithTimeout(ctx, farewellTime)
				_, _ = s.client.Terminal(brief, s.job.ID, ask) // without this, the runner waits for a while
				cancel()
				return nil
			}
			if err := s.show(ctx, piece, deadline); err != nil {
				return err
			}
		}
	}
}

func (s *seat) show(ctx context.Context, piece terminal.Piece, deadline time.Time) (err error) {
	switch piece.Kind {
	case terminal.Stdout:
		err = s.window.write(piece.Data)
	case terminal.Stderr:
		_, err = os.Stderr.Write(piece.Data)
	case terminal.Warning:
		s.window.warn(string(piece.Data))
	case terminal.Begun:
		err = s.begin(ctx, deadline)
	case terminal.Ended:
	}
	return err
}

func (s *seat) begin(ctx context.Context, deadline time.Time) error {
	select {
	case <-s.begun:
		return errors.New("the runner began the shell twice")
	default:
		defer close(s.begun)
	}
	held := "its place"
	if list, err := s.client.Tasks(ctx, s.job.ID, nil, 0, 1); err == nil && len(list.Tasks) > 0 && len(list.Tasks[0].Attempts) > 0 {
		held = heldText(list.Tasks[0].Attempts[0])
	}
	s.window.say(fmt.Sprintf("%s has %s until %s (%s)", title(s.job), held, clock(deadline), s.job.Request.Time))
	if !s.settings.PTY {
		return nil
	}
	return s.window.makeRaw()
}

// sendInput also tells the runner of the window's size, and that the client is there while its output is held up.
// showOutput meets the same failures, and reports them.
func (s *seat) sendInput(ctx context.Context) {
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)
	beat := time.NewTicker(terminal.Beat(s.settings.Reconnect))
	defer beat.Stop()
	typed := make(chan []byte, 16)
	go s.readInput(ctx, typed)
	var ask terminal.Ask
	var pending []byte
	for {
		if len(pending) == 0 {
			select {
			case <-ctx.Done():
				return
			case <-resized:
			case <-beat.C:
			case data, open := <-typed:
				if pending = data; !open {
					ask.EOF, typed = true, nil
				}
			}
		}
		// What was typed during the last call goes in one, so that a slow line does not fall behind.
		for len(typed) > 0 && len(pending) < terminal.LargestInput {
			pending = append(pending, <-typed...)
		}
		ask.Input = pending[:min(len(pending), terminal.LargestInput)]
		reply, err := s.ask(ctx, ask, func(string) {})
		if err != nil {
			return
		}
		taken := min(max(0, reply.Taken-ask.At), int64(len(ask.Input)))
		pending, ask.At = pending[taken:], ask.At+taken
	}
}

// readInput cannot be interrupted, and ends with the process.
func (s *seat) readInput(ctx context.Context, typed chan<- []byte) {
	select {
	case <-s.begun:
	case <-ctx.Done():
		return
	}
	defer close(typed)
	for {
		buffer := make([]byte, 16<<10)
		n, err := os.Stdin.Read(buffer)
		if err != nil {
			return
		}
		select {
		case typed <- buffer[:n]:
		case <-ctx.Done():
			return
		}
	}
}
