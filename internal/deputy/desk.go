package deputy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/home"
	"github.com/croft/croft/internal/runner/proctree"
)

// Command is the first argument that makes croft a deputy.
const Command = "deputy"

const (
	// lineFD is the socket on which a deputy is set up, and then handed its errands.
	lineFD     = 3
	largestLog = 4 << 20
)

// Desk is what an errand has to work with: in a deputy the owner's, and otherwise the server's own.
type Desk struct {
	Home home.Home
	// Backends are keyed by their names in farm.yaml.
	Backends map[string]backend.Backend
	turns    turns
}

// Setup is what a deputy is told as it starts.
type Setup struct {
	Home string
	// Program is a copy of croft that the account cannot change, and Installed the file that the server was started from.
	Program, Installed string
}

// Main is a deputy's life, which lasts until the server closes its line or dies. open makes its backends.
func Main(open func(home.Home, Setup) (backends map[string]backend.Backend, closeAll func()), errands ...Errand) error {
	syscall.Umask(0o077)
	line, err := connOf(os.NewFile(lineFD, "line"))
	if err != nil {
		return errors.New("this command is for croft's own use")
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	setup, err := receive[Setup](ctx, line, nil)
	if err != nil {
		return err
	}
	h, err := settle(setup.Home)
	if sendErr := send(line, replyOf(struct{}{}, err)); err != nil || sendErr != nil {
		return errors.Join(err, sendErr)
	}
	backends, closeAll := open(h, setup)
	defer closeAll()
	desk := &Desk{Home: h, Backends: backends}
	errands = slices.Concat(errands, backendErrands(), []Errand{ping})
	for {
		conn, err := accept(line)
		if err != nil {
			return nil // the line has closed
		}
		if conn != nil {
			go desk.answer(ctx, conn, errands...)
		}
	}
}

// settle takes over a home from any deputy that an earlier server left, and reports to its log from then on.
func settle(dir string) (home.Home, error) {
	h, err := home.Open(dir)
	if err != nil {
		return h, err
	}
	if info, err := os.Stat(h.Log()); err == nil && info.Size() > largestLog {
		_ = os.Rename(h.Log(), h.Log()+".old") // or else it grows
	}
	if log, err := os.OpenFile(h.Log(), os.O_WRONLY|os.O_CREATE|os.O_APPEND|syscall.O_NONBLOCK, 0o600); err == nil {
		_ = errors.Join(unix.Dup2(int(log.Fd()), 2), log.Close()) // or else it goes without
	}
	return h, proctree.Succeed(filepath.Join(h.Dir, Command))
}

// accept returns the connection of the next errand, or nil if it was lost for lack of descriptors.
func accept(line *net.UnixConn) (*net.UnixConn, error) {
	rights := make([]byte, syscall.CmsgSpace(4))
	n, size, _, _, err := line.ReadMsgUnix(make([]byte, 1), rights)
	if err != nil || n == 0 {
		return nil, errors.Join(net.ErrClosed, err)
	}
	messages, _ := syscall.ParseSocketControlMessage(rights[:size])
	for _, message := range messages {
		if fds, _ := syscall.ParseUnixRights(&message); len(fds) == 1 {
			conn, _ := connOf(os.NewFile(uintptr(fds[0]), "errand")) // the server sees its end close
			return conn, nil
		}
	}
	return nil, nil
}

func (d *Desk) answer(ctx context.Context, conn *net.UnixConn, errands ...Errand) {
	defer conn.Close() //nolint:errcheck // all has been said
	name, err := receive[string](ctx, conn, nil)
	if err != nil {
		return
	}
	if at := slices.IndexFunc(errands, func(e Errand) bool { return e.name() == name }); at >= 0 {
		errands[at].run(ctx, d, conn)
	} else if _, err := receive[struct{}](ctx, conn, nil); !errors.Is(err, net.ErrClosed) {
		_ = send(conn, replyOf(struct{}{}, fmt.Errorf("a deputy has no errand %q", name))) // the server has gone
	}
}

// Backend returns a backend by its name in farm.yaml, and refuses one that does not serve this account.
func (d *Desk) Backend(name string) (backend.Backend, error) {
	if b := d.Backends[name]; b != nil {
		return b, nil
	}
	return nil, refuse.Errorf("on a server that several accounts use, the backend %s runs only the jobs of the server's own", name)
}

// turns keeps calls apart that a backend may not have at once. The server
// does so too, but one that it has given up on may not have ended here.
type turns struct {
	mu    sync.Mutex
	taken map[string]chan struct{}
}

func (t *turns) take(ctx context.Context, key string) (done func(), err error) {
	for {
		t.mu.Lock()
		ended, taken := t.taken[key]
		if !taken {
			if ended = make(chan struct{}); t.taken == nil {
				t.taken = map[string]chan struct{}{}
			}
			t.taken[key] = ended
		}
		t.mu.Unlock()
		if !taken {
			return func() {
				t.mu.Lock()
				defer t.mu.Unlock()
				delete(t.taken, key)
				close(ended)
			}, nil
		}
		select {
		case <-ended:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
