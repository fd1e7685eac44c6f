package deputy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/lease"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/terminal"
)

// errNobody keeps a call that has lost its owner from being made as root.
var errNobody = errors.New("a job reached a backend without its owner")

// Backend makes each call as the owner that it is for: the one in its Ref or,
// without one, the one that backend.For named. The rest go to the server's own.
type Backend struct {
	pool *Pool
	name string
	own  backend.Backend

	mu sync.Mutex
	// charges are by key.
	charges map[string]*charge
}

var _ interface {
	backend.Backend
	backend.Previewer
	backend.Examiner
	backend.Foreseer
	backend.Deputed
	backend.Terminals
} = (*Backend)(nil)

// Backend returns the backend that has a name at every desk.
func (p *Pool) Backend(name string) *Backend {
	return &Backend{pool: p, name: name, own: p.own.Backends[name], charges: map[string]*charge{}}
}

func ask[In, Out any](ctx context.Context, b *Backend, call Call[to[In], Out], owner ledger.Owner, in In) (Out, error) {
	return call.Ask(ctx, b.pool, owner, to[In]{b.name, in})
}

// Traits implements backend.Backend.
func (b *Backend) Traits() backend.Traits { return b.own.Traits() }

// Name implements backend.Backend.
func (b *Backend) Name(fleet farm.Fleet, worker string) (string, json.RawMessage) {
	return b.own.Name(fleet, worker)
}

// Survey is the server's own, since it decides for everyone.
func (b *Backend) Survey(ctx context.Context, fleet farm.Fleet, cardsSince time.Time) (backend.Survey, error) {
	return b.own.Survey(ctx, fleet, cardsSince)
}

// Own implements backend.Deputed.
func (b *Backend) Own() ledger.Owner { return b.pool.self }

// SurveyAs implements backend.Deputed.
func (b *Backend) SurveyAs(ctx context.Context, owner ledger.Owner, fleet farm.Fleet, cardsSince time.Time) (backend.Survey, error) {
	return ask(ctx, b, surveyCall(), owner, surveyRequest{fleet, cardsSince})
}

// Admit implements backend.Backend.
func (b *Backend) Admit(ctx context.Context, fleet farm.Fleet, spec *job.Spec) error {
	owner, known := backend.OwnerOf(ctx)
	if !known {
		return refuse.Wrap(errNobody)
	}
	_, err := ask(ctx, b, admitCall(), owner, admitRequest{fleet, spec})
	return err
}

// Start implements backend.Backend. Watch reports the end of an allocation whose owner may start nothing.
func (b *Backend) Start(ctx context.Context, launch backend.Launch) error {
	if _, near := b.own.(backend.Evictor); near && b.pool.Shared {
		launch.Spec.Context.Inherited = leadingTo(b.pool.own.Home.Dir, launch.Spec.Context.Inherited)
	}
	if b.pool.IsOwn(launch.Owner) {
		return b.own.Start(ctx, launch)
	}
	b.chargeOf(launch.Key).ordered(launch.Orders, b.pool.Patience/2)
	err := b.pool.Barred(ctx, launch.Owner)
	if refuse.Is(err) {
		c := b.chargeOf(launch.Key)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.refused = err.Error()
		return nil
	}
	if preparer, ok := b.own.(backend.Preparer); ok && err == nil {
		launch, err = preparer.Prepare(ctx, launch)
	}
	if err == nil {
		err = order(ctx, b, startCall(), launch.Owner, launch)
	}
	return err
}

// leadingTo has a task that calls croft find this server, unless its submitter's variables name one.
func leadingTo(home string, inherited []job.Text) []job.Text {
	for _, entry := range inherited {
		if name, value, _ := strings.Cut(string(entry), "="); value != "" && (name == "CROFT_SERVER" || name == "CROFT_HOME" && filepath.IsAbs(value)) {
			return inherited
		}
	}
	return append([]job.Text{job.Text("CROFT_HOME=" + home)}, inherited...) // of two, a runner takes the first
}

// Send implements backend.Backend.
func (b *Backend) Send(ctx context.Context, ref backend.Ref, orders []lease.Order) error {
	if b.pool.IsOwn(ref.Owner) {
		return b.own.Send(ctx, ref, orders)
	}
	b.chargeOf(ref.Key).ordered(orders, b.pool.Patience/2)
	return order(ctx, b, sendCall(), ref.Owner, sendRequest{ref, orders})
}

// order is ask for a call that later orders wait behind. On this machine it is
// given up after a while, or else a deputy could keep one to kill from ever being sent.
func order[In any](ctx context.Context, b *Backend, call Call[to[In], none], owner ledger.Owner, in In) error {
	bounded := ctx
	if _, near := b.own.(backend.Evictor); near {
		var cancel context.CancelFunc
		bounded, cancel = context.WithTimeout(ctx, b.pool.Patience)
		defer cancel()
	}
	_, err := ask(bounded, b, call, owner, in)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return fmt.Errorf("its owner's deputy did not answer within %s", b.pool.Patience)
	}
	return err
}

// Logs implements backend.Backend.
func (b *Backend) Logs(ctx context.Context, ref backend.Ref, r backend.LogRange, each func(lease.Output) error) error {
	if b.pool.IsOwn(ref.Owner) {
		return b.own.Logs(ctx, ref, r, each)
	}
	conn, err := logsStream().Dial(ctx, b.pool, ref.Owner, to[logsRequest]{b.name, logsRequest{ref, r}})
	if err != nil {
		return err
	}
	defer conn.Close() //nolint:errcheck // only read
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	for {
		out, err := next[*lease.Output](ctx, conn)
		if out == nil || err != nil {
			return err
		}
		if err := each(*out); err != nil {
			return err
		}
	}
}

// Release implements backend.Backend.
func (b *Backend) Release(ctx context.Context, ref backend.Ref) error {
	b.forget(ref.Key)
	_, err := ask(ctx, b, releaseCall(), ref.Owner, ref)
	return err
}

// Remove implements backend.Backend.
func (b *Backend) Remove(ctx context.Context, id job.ID, refs []backend.Ref) error {
	if len(refs) == 0 {
		return nil
	}
	_, err := ask(ctx, b, removeCall(), refs[0].Owner, removeRequest{id, refs})
	return err
}

// Preview implements backend.Previewer, with no text for a backend that is none.
func (b *Backend) Preview(ctx context.Context, launch backend.Launch) (string, error) {
	if _, ok := b.own.(backend.Previewer); !ok {
		return "", nil
	}
	return ask(ctx, b, previewCall(), launch.Owner, launch)
}

// Foresee implements backend.Foreseer.
func (b *Backend) Foresee(ctx context.Context, launch backend.Launch) (backend.Foresight, error) {
	if _, ok := b.own.(backend.Foreseer); !ok {
		return backend.Foresight{}, nil
	}
	return ask(ctx, b, foreseeCall(), launch.Owner, launch)
}

// Terminal implements backend.Terminals.
func (b *Backend) Terminal(ctx context.Context, ref backend.Ref, in terminal.Ask) (terminal.Reply, error) {
	return ask(ctx, b, terminalCall(), ref.Owner, terminalRequest{ref, in})
}

// Examine implements backend.Examiner.
func (b *Backend) Examine(ctx context.Context, fleet farm.Fleet) []backend.Finding {
	if _, ok := b.own.(backend.Examiner); !ok {
		return nil
	}
	owner, known := backend.OwnerOf(ctx)
	if !known {
		owner = b.pool.self
	}
	findings, err := ask(ctx, b, examineCall(), owner, fleet)
	if err != nil {
		return []backend.Finding{{Subject: fleet.Name, Fault: true, Message: err.Error()}}
	}
	return findings
}
