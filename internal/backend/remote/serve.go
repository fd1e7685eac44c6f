package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/backend/host"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/runner/proctree"
	"github.com/croft/croft/internal/runner/spool"
)

// Served is a backend that an agent can run.
type Served interface {
	backend.Backend
	// Handle does what Name does, for a key that the server has chosen.
	Handle(fleet farm.Fleet, key string) json.RawMessage
	Spool(ref backend.Ref) spool.Dir
}

// ServeHost is Serve for the machine that the agent is on.
func ServeHost(dir string) error {
	mode, err := proctree.ParseMode(os.Getenv("CROFT_CGROUPS"))
	if err != nil {
		return fmt.Errorf("CROFT_CGROUPS: %w", err)
	}
	local := host.NewLocal(host.Config{Dir: dir, Site: proctree.Detect(mode)})
	defer local.Close()
	return Serve(dir, local)
}

// Serve answers calls on standard input and output until they close. dir is absolute, and is this agent's alone.
func Serve(dir string, served Served) error {
	a, err := newAgent(dir, served)
	if err != nil {
		return err
	}
	if err := succeed(dir); err != nil {
		return err
	}
	go a.tidy(context.Background())
	if _, err := fmt.Printf("%s %d %s\n", readyWord, protocol, dir); err != nil {
		return err
	}
	l := &oneConn{closed: make(chan struct{})}
	l.conn = pipeConn{os.Stdin, os.Stdout, l.Close}
	server := &http.Server{Handler: a.routes()}
	server.Protocols, server.HTTP2 = connection()
	if err := server.Serve(l); !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}

// succeed ends the agent of a connection that was cut without its knowing. It would keep the runners' bells.
func succeed(dir string) error {
	self, err := proctree.Self()
	if err != nil {
		return err
	}
	path := filepath.Join(dir, "agent")
	who, _ := os.ReadFile(path)
	if last, err := proctree.ParseIdentity(string(who)); err == nil && !last.End() {
		return fmt.Errorf("the last agent, process %d, will not end", last.PID)
	}
	return os.WriteFile(path, []byte(self.String()), 0o600)
}

// oneConn is a listener that gives one connection, and closes with it.
type oneConn struct {
	conn   net.Conn
	closed chan struct{}
	once   sync.Once
}

func (l *oneConn) Accept() (net.Conn, error) {
	if conn := l.conn; conn != nil {
		l.conn = nil
		return conn, nil
	}
	<-l.closed
	return nil, net.ErrClosed
}

func (l *oneConn) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *oneConn) Addr() net.Addr { return pipeConn{}.LocalAddr() }

// answering makes a route of a function. A refusal is told from a failure by its status.
func answering[In, Out any](f func(context.Context, In) (Out, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		var in In
		var out Out
		err := json.NewDecoder(req.Body).Decode(&in)
		if err == nil {
			out, err = f(req.Context(), in)
		}
		switch {
		case refuse.Is(err):
			http.Error(w, err.Error(), http.StatusUnprocessableEntity)
		case err != nil:
			http.Error(w, err.Error(), http.StatusInternalServerError)
		default:
			_ = json.NewEncoder(w).Encode(out) // the caller has gone, and will ask again
		}
	}
}
