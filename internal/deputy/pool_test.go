package deputy

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/lease"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/home"
	"github.com/croft/croft/internal/runner/proctree"
)

type self struct {
	UID     int
	Process proctree.Identity
	Home    string
}

var (
	whoCall = Call[none, self]{Name: "who", Always: true, Do: func(_ context.Context, desk *Desk, _ none) (self, error) {
		process, err := proctree.Self()
		return self{os.Geteuid(), process, desk.Home.Dir}, err
	}}
	refuseCall = Call[string, none]{Name: "refuse", Always: true, Do: func(_ context.Context, _ *Desk, why string) (none, error) {
		return none{}, refuse.Errorf("%s", why)
	}}
	fillCall = Call[int, string]{Name: "fill", Always: true, Do: func(_ context.Context, _ *Desk, size int) (string, error) {
		return strings.Repeat("x", size), nil
	}}
	// waitCall leaves a file once it has been cancelled.
	waitCall = Call[none, none]{Name: "wait", Always: true, Do: func(ctx context.Context, desk *Desk, _ none) (none, error) {
		<-ctx.Done()
		return none{}, os.WriteFile(desk.Home.Dir+"/cancelled", nil, 0o600)
	}}
	echoStream = Stream[string]{Name: "echo", Always: true, Open: func(_ context.Context, _ *Desk, greeting string) (func(*net.UnixConn), error) {
		if greeting == "" {
			return nil, refuse.Errorf("no greeting")
		}
		return func(conn *net.UnixConn) { _, _ = io.Copy(conn, io.MultiReader(strings.NewReader(greeting), conn)) }, nil
	}}
)

// TestMain makes this program a deputy when the pool starts it as one.
func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == Command {
		open := func(home.Home, Setup) (map[string]backend.Backend, func()) {
			return map[string]backend.Backend{"deaf": deaf{}}, func() {}
		}
		if Main(open, whoCall, refuseCall, fillCall, waitCall, echoStream) != nil {
			os.Exit(1)
		}
		return
	}
	m.Run()
}

// newPool also returns an owner who has no account, and so is served as a deleted one is.
func newPool(t *testing.T, cfg Config) (*Pool, ledger.Owner) {
	t.Helper()
	if os.Geteuid() != 0 && os.Getenv("CI") == "" {
		t.Skip("deputies need root")
	}
	t.Parallel()
	dir, err := os.MkdirTemp("/tmp", "croft-pool") //nolint:usetesting // other accounts must reach it
	must(t, err)
	h, err := home.Open(dir)
	must(t, err)
	cfg.Log = slog.New(slog.DiscardHandler)
	p := NewPool(&Desk{Home: h}, cfg)
	t.Cleanup(func() {
		p.Close()
		must(t, os.RemoveAll(dir))
	})
	return p, ledger.Owner(61000 + rand.IntN(3000))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until", what)
		}
	}
}

func TestErrandsRunAsTheirOwner(t *testing.T) {
	p, other := newPool(t, Config{})
	ctx := t.Context()
	for owner, dir := range map[ledger.Owner]string{0: p.own.Home.Dir, other: p.own.Home.Of(int(other))} {
		got, err := whoCall.Ask(ctx, p, owner, none{})
		if must(t, err); got.UID != int(owner) || got.Home != dir || (got.Process.PID == os.Getpid()) != (owner == 0) {
			t.Errorf("for user %d it ran as %+v", owner, got)
		}
		if _, err := refuseCall.Ask(ctx, p, owner, "no"); !refuse.Is(err) || err.Error() != "no" {
			t.Errorf("a refusal came back as %v", err)
		}
		if _, err := echoStream.Dial(ctx, p, owner, ""); !refuse.Is(err) {
			t.Errorf("a stream's refusal came back as %v", err)
		}
		conn, err := echoStream.Dial(ctx, p, owner, "hello, ")
		must(t, err)
		_, err = io.WriteString(conn, "world")
		must(t, errors.Join(err, conn.CloseWrite()))
		text, err := io.ReadAll(conn)
		if must(t, errors.Join(err, conn.Close())); string(text) != "hello, world" {
			t.Errorf("the stream gave %q", text)
		}
	}

	strict := whoCall
	strict.Always = false
	if _, err := strict.Ask(ctx, p, other, none{}); !refuse.Is(err) || !strings.Contains(err.Error(), "has no account") {
		t.Errorf("a deleted account got %v", err)
	}
	if _, err := fillCall.Ask(ctx, p, other, largestReply); err == nil || !strings.Contains(err.Error(), "too large") {
		t.Errorf("a huge reply gave %v", err)
	}
	if _, err := (Call[int, none]{Name: "unheard of", Always: true}).Ask(ctx, p, other, 1); err == nil || !strings.Contains(err.Error(), "no errand") {
		t.Errorf("an unknown errand gave %v", err)
	}
	eventually(t, "a call that is given up is cancelled in the deputy", func() bool {
		brief, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
		defer cancel()
		if _, err := waitCall.Ask(brief, p, other, none{}); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("a call that timed out gave %v", err)
		}
		_, err := os.Stat(p.own.Home.Of(int(other)) + "/cancelled")
		return err == nil
	})
}

func TestADeputyLeavesOnlyWhenIdle(t *testing.T) {
	const idle = 100 * time.Millisecond
	p, other := newPool(t, Config{Idle: idle})
	conn, err := echoStream.Dial(t.Context(), p, other, "hello")
	must(t, err)
	first, err := whoCall.Ask(t.Context(), p, other, none{})
	must(t, err)
	if time.Sleep(3 * idle); !first.Process.Alive() {
		t.Fatal("it left with a stream open")
	}
	must(t, conn.Close())
	eventually(t, "it has left", func() bool { return !first.Process.Alive() })
	_, err = whoCall.Ask(t.Context(), p, other, none{})
	must(t, err)
}

// deaf is the backend of a deputy that answers pings and nothing else.
type deaf struct{ backend.Backend }

func (deaf) Send(context.Context, backend.Ref, []lease.Order) error { select {} }

func (deaf) Watch(context.Context, backend.Ref, int64) (backend.Report, error) { select {} }

// evicting is the server's own backend, and passes on what it is told to evict.
type evicting struct {
	backend.Backend
	keys chan string
}

func (e evicting) Evict(_ context.Context, ref backend.Ref) error {
	e.keys <- ref.Key
	return nil
}

func TestADeputyThatIgnoresOrdersCannotKeepItsAllocation(t *testing.T) {
	p, other := newPool(t, Config{Patience: time.Second})
	own := evicting{keys: make(chan string, 1)}
	p.own.Backends = map[string]backend.Backend{"deaf": own}
	b, ref := p.Backend("deaf"), backend.Ref{Owner: other, Key: "held"}
	for _, order := range []lease.Order{{Seq: 1, Finish: true}, {Seq: 2, StopAll: true, Kill: true}} {
		if err := b.Send(t.Context(), ref, []lease.Order{order}); err == nil {
			t.Fatalf("order %d was delivered", order.Seq)
		}
	}
	report, err := b.Watch(t.Context(), ref, 0)
	if must(t, err); report.Death == nil || <-own.keys != ref.Key {
		t.Errorf("it was not evicted: %+v", report)
	}
}

func TestAStoppedDeputyIsReplaced(t *testing.T) {
	p, other := newPool(t, Config{Patience: time.Second})
	var first self
	ask := func() (err error) {
		first, err = whoCall.Ask(t.Context(), p, other, none{})
		return err
	}
	eventually(t, "one has started", func() bool { return ask() == nil && first.Process.Signal(syscall.SIGSTOP) == nil })
	stopped := first.Process
	eventually(t, "another answers", func() bool { return ask() == nil && first.Process != stopped })
	if stopped.Alive() {
		t.Error("the stopped one is still there")
	}
}
