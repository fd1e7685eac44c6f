package remote

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/croft/croft/internal/attach"
	"github.com/croft/croft/internal/core/refuse"
)

const (
	// A machine that is down is tried less and less often.
	firstPause = 500 * time.Millisecond
	lastPause  = 30 * time.Second
	// bootstrapTime allows for sending croft over a slow line.
	bootstrapTime = 10 * time.Minute
	// Replies come from a machine that is not trusted.
	largestReply = 64 << 20
	largestError = 4 << 10
)

// ErrUnreachable is in the error of a call that was never sent, for lack of a connection.
var ErrUnreachable = errors.New("cannot be reached")

// ErrHeld is inside an error from Dial that cost nothing, since no connection was tried. Dial is asked again at the next call.
var ErrHeld = errors.New("not tried again")

// Config says how to reach a machine.
type Config struct {
	// Name is what messages call it.
	Name string
	// Dial starts a shell there. The context bounds the dialling, not the shell's life.
	Dial    func(context.Context) (Shell, error)
	Install Install
	// Mirrors is the local folder for copies of allocations' logs.
	Mirrors string
}

// Link is the server's end of the connection to one agent, which it makes when
// needed and again when it breaks. Its methods are those of backend.Backend.
type Link struct {
	Config
	ctx  context.Context
	stop context.CancelFunc
	// copying keeps two copies of one log from being written at once.
	copying sync.Map
	waste   attach.Waste

	mu      sync.Mutex
	session *session
	// dialling is closed when the attempt that is under way is over, and is nil if none is.
	dialling chan struct{}
	failure  error
	retryAt  time.Time
	pause    time.Duration
}

type session struct {
	conn   *http.ClientConn
	client *http.Client
	// dir is the agent's folder.
	dir string
}

// NewLink returns a link that has yet to connect.
func NewLink(cfg Config) *Link {
	l := &Link{Config: cfg}
	l.ctx, l.stop = context.WithCancel(context.Background())
	return l
}

// Close ends the connection for good. Tasks carry on.
func (l *Link) Close() {
	l.stop()
	l.mu.Lock()
	s := l.session
	l.mu.Unlock()
	if s != nil {
		_ = s.conn.Close() // nothing is in flight that matters
	}
}

// Retry has the next call try to connect at once, and wait for that.
func (l *Link) Retry() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failure, l.retryAt, l.pause = nil, time.Time{}, 0
}

// connect returns the session. After a failure it returns that at once, while it tries again in the background.
func (l *Link) connect(ctx context.Context) (*session, error) {
	for waited := false; ; waited = true {
		l.mu.Lock()
		if errors.Is(l.failure, ErrHeld) && !waited && l.dialling == nil {
			l.failure, l.retryAt = nil, time.Time{}
		}
		s, failure := l.session, l.failure
		alive := s != nil && s.conn.Err() == nil
		if !alive && l.dialling == nil && !time.Now().Before(l.retryAt) {
			l.dialling = make(chan struct{})
			go l.dial(l.dialling)
		}
		dialling := l.dialling
		l.mu.Unlock()
		switch {
		case alive:
			return s, nil
		case failure != nil:
			return nil, fmt.Errorf("%s %w: %w", l.Name, ErrUnreachable, failure)
		}
		select {
		case <-dialling:
		case <-ctx.Done():
			return nil, fmt.Errorf("%s %w yet: croft is still connecting (%w)", l.Name, ErrUnreachable, ctx.Err())
		}
	}
}

func (l *Link) dial(done chan struct{}) {
	s, err := l.open()
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil && l.ctx.Err() != nil {
		s, err = nil, errors.Join(l.ctx.Err(), s.conn.Close())
	}
	if l.session, l.failure, l.dialling = s, err, nil; err == nil {
		l.pause = 0
	} else {
		l.pause = min(max(firstPause, 2*l.pause), lastPause)
	}
	l.retryAt = time.Now().Add(l.pause)
	close(done)
}

func (l *Link) open() (_ *session, err error) {
	ctx, cancel := context.WithTimeout(l.ctx, bootstrapTime)
	defer cancel()
	shell, err := l.Dial(ctx)
	if err != nil {
		return nil, err
	}
	abandon := context.AfterFunc(ctx, func() { _ = shell.Close() })
	defer func() {
		if abandon(); err != nil {
			_ = shell.Close() // err says why
		}
	}()
	talk := dialogue{shell, bufio.NewReader(shell)}
	dir, err := talk.bootstrap(ctx, l.Install)
	if err != nil {
		return nil, err
	}
	s, err := l.converse(pipeConn{talk.in, shell, shell.Close})
	if err == nil {
		s.dir = dir
	}
	return s, err
}

// converse begins a session on a connection whose other end serves an agent's calls.
func (l *Link) converse(conn net.Conn) (*session, error) {
	transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil }}
	transport.Protocols, transport.HTTP2 = connection()
	calls, err := transport.NewClientConn(l.ctx, "http", "agent:80")
	if err != nil {
		return nil, err
	}
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &session{conn: calls, client: &http.Client{Transport: calls, CheckRedirect: stay}}, nil
}

// post makes a call, and returns the body of its reply.
func post[In any](ctx context.Context, l *Link, path string, in In) (io.ReadCloser, error) {
	s, err := l.connect(ctx)
	if err != nil {
		return nil, err
	}
	body, err := json.Marshal(in)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, baseURL+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	reply, err := s.conn.RoundTrip(req)
	if err != nil {
		return nil, cmp.Or(ctx.Err(), fmt.Errorf("the connection to %s broke: %w", l.Name, err))
	}
	if reply.StatusCode == http.StatusOK {
		return reply.Body, nil
	}
	defer reply.Body.Close() //nolint:errcheck // only read
	text, _ := io.ReadAll(io.LimitReader(reply.Body, largestError))
	if reply.StatusCode == http.StatusServiceUnavailable {
		return nil, relayedFailure(strings.TrimSpace(string(text)))
	}
	if err = fmt.Errorf("on %s: %s", l.Name, strings.TrimSpace(string(text))); reply.StatusCode == http.StatusUnprocessableEntity {
		err = refuse.Wrap(err)
	}
	return nil, err
}

func call[Out, In any](ctx context.Context, l *Link, path string, in In) (out Out, err error) {
	body, err := post(ctx, l, path, in)
	if err != nil {
		return out, err
	}
	defer body.Close() //nolint:errcheck // only read
	if err := json.NewDecoder(io.LimitReader(body, largestReply)).Decode(&out); err != nil {
		return out, cmp.Or(ctx.Err(), fmt.Errorf("reading the reply of %s: %w", l.Name, err))
	}
	return out, nil
}
