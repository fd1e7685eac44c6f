package deputy

import (
	"context"
	"net"
	"time"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/lease"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/terminal"
)

// to addresses a request to one of a desk's backends.
type to[T any] struct {
	Backend string
	Request T
}

type none = struct{}

type surveyRequest struct {
	Fleet      farm.Fleet
	CardsSince time.Time
}

type admitRequest struct {
	Fleet farm.Fleet
	Spec  *job.Spec
}

type sendRequest struct {
	Ref    backend.Ref
	Orders []lease.Order
}

type watchRequest struct {
	Ref    backend.Ref
	Cursor int64
}

type logsRequest struct {
	Ref   backend.Ref
	Range backend.LogRange
}

type terminalRequest struct {
	Ref backend.Ref
	Ask terminal.Ask
}

type removeRequest struct {
	Job  job.ID
	Refs []backend.Ref
}

func backendErrands() []Errand {
	return []Errand{surveyCall(), admitCall(), startCall(), sendCall(), watchCall(), logsStream(), releaseCall(), removeCall(), previewCall(), foreseeCall(), examineCall(), terminalCall(), evictCall()}
}

// Whether a call is made for an account that is locked or deleted.
const (
	always     = true
	ifStanding = false
)

func backendCall[In, Out any](name string, always bool, do func(context.Context, *Desk, backend.Backend, In) (Out, error)) Call[to[In], Out] {
	return Call[to[In], Out]{Name: "backend/" + name, Always: always, Do: func(ctx context.Context, desk *Desk, in to[In]) (out Out, err error) {
		b, err := desk.Backend(in.Backend)
		if err != nil {
			return out, err
		}
		return do(ctx, desk, b, in.Request)
	}}
}

func surveyCall() Call[to[surveyRequest], backend.Survey] {
	return backendCall("survey", ifStanding, func(ctx context.Context, _ *Desk, b backend.Backend, in surveyRequest) (backend.Survey, error) {
		return b.Survey(ctx, in.Fleet, in.CardsSince)
	})
}

func admitCall() Call[to[admitRequest], none] {
	return backendCall("admit", ifStanding, func(ctx context.Context, _ *Desk, b backend.Backend, in admitRequest) (none, error) {
		return none{}, b.Admit(ctx, in.Fleet, in.Spec)
	})
}

func startCall() Call[to[backend.Launch], none] {
	return backendCall("start", ifStanding, func(ctx context.Context, desk *Desk, b backend.Backend, in backend.Launch) (none, error) {
		done, err := desk.turns.take(ctx, "order "+in.Key)
		if err != nil {
			return none{}, err
		}
		defer done()
		return none{}, b.Start(ctx, in)
	})
}

func sendCall() Call[to[sendRequest], none] {
	return backendCall("send", always, func(ctx context.Context, desk *Desk, b backend.Backend, in sendRequest) (none, error) {
		done, err := desk.turns.take(ctx, "order "+in.Ref.Key)
		if err != nil {
			return none{}, err
		}
		defer done()
		return none{}, b.Send(ctx, in.Ref, in.Orders)
	})
}

func watchCall() Call[to[watchRequest], backend.Report] {
	return backendCall("watch", always, func(ctx context.Context, desk *Desk, b backend.Backend, in watchRequest) (backend.Report, error) {
		done, err := desk.turns.take(ctx, "watch "+in.Ref.Key)
		if err != nil {
			return backend.Report{}, err
		}
		defer done()
		return b.Watch(ctx, in.Ref, in.Cursor)
	})
}

// logsStream sends a reply for each piece of output, and ends with one that has none.
func logsStream() Stream[to[logsRequest]] {
	return Stream[to[logsRequest]]{Name: "backend/logs", Always: always, Open: func(ctx context.Context, desk *Desk, in to[logsRequest]) (func(*net.UnixConn), error) {
		b, err := desk.Backend(in.Backend)
		return func(conn *net.UnixConn) {
			err := b.Logs(ctx, in.Request.Ref, in.Request.Range, func(out lease.Output) error { return send(conn, replyOf(&out, nil)) })
			_ = send(conn, replyOf[*lease.Output](nil, err)) // the reader has gone
		}, err
	}}
}

func releaseCall() Call[to[backend.Ref], none] {
	return backendCall("release", always, func(ctx context.Context, _ *Desk, b backend.Backend, in backend.Ref) (none, error) {
		return none{}, b.Release(ctx, in)
	})
}

func evictCall() Call[to[backend.Ref], none] {
	return backendCall("evict", always, func(ctx context.Context, _ *Desk, b backend.Backend, in backend.Ref) (none, error) {
		if evictor, ok := b.(backend.Evictor); ok {
			return none{}, evictor.Evict(ctx, in)
		}
		return none{}, nil
	})
}

func removeCall() Call[to[removeRequest], none] {
	return backendCall("remove", always, func(ctx context.Context, _ *Desk, b backend.Backend, in removeRequest) (none, error) {
		return none{}, b.Remove(ctx, in.Job, in.Refs)
	})
}

func previewCall() Call[to[backend.Launch], string] {
	return backendCall("preview", ifStanding, func(ctx context.Context, _ *Desk, b backend.Backend, in backend.Launch) (string, error) {
		if previewer, ok := b.(backend.Previewer); ok {
			return previewer.Preview(ctx, in)
		}
		return "", nil
	})
}

func foreseeCall() Call[to[backend.Launch], backend.Foresight] {
	return backendCall("foresee", ifStanding, func(ctx context.Context, _ *Desk, b backend.Backend, in backend.Launch) (backend.Foresight, error) {
		if foreseer, ok := b.(backend.Foreseer); ok {
			return foreseer.Foresee(ctx, in)
		}
		return backend.Foresight{}, nil
	})
}

func terminalCall() Call[to[terminalRequest], terminal.Reply] {
	return backendCall("terminal", ifStanding, func(ctx context.Context, _ *Desk, b backend.Backend, in terminalRequest) (terminal.Reply, error) {
		if terminals, ok := b.(backend.Terminals); ok {
			return terminals.Terminal(ctx, in.Ref, in.Ask)
		}
		return terminal.Reply{}, refuse.Errorf("its fleet's backend has no terminals")
	})
}

func examineCall() Call[to[farm.Fleet], []backend.Finding] {
	return backendCall("examine", ifStanding, func(ctx context.Context, _ *Desk, b backend.Backend, in farm.Fleet) ([]backend.Finding, error) {
		if examiner, ok := b.(backend.Examiner); ok {
			return examiner.Examine(ctx, in), nil
		}
		return nil, nil
	})
}
