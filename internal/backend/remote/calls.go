package remote

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/lease"
	"github.com/croft/croft/internal/core/ledger"
)

const (
	// logPatience is how long a reader waits for the newest output before taking the mirror as it is.
	logPatience = 3 * time.Second
	// removePatience keeps a machine that is down from holding up the removal of a job.
	removePatience = 10 * time.Second
	// A clock that is out by less than this is believed, since the line's delay is not known.
	clockTolerance = 2 * time.Second
)

func (l *Link) mirror(ref backend.Ref) Mirror { return MirrorOf(l.Mirrors, ref) }

// Survey asks the machine, and so is never quick.
func (l *Link) Survey(ctx context.Context, fleet farm.Fleet, cardsSince time.Time) (backend.Survey, error) {
	asked := time.Now()
	reply, err := call[surveyReply](ctx, l, surveyCall, surveyRequest{fleet, asked.Sub(cardsSince)})
	if !reply.CardsRead.IsZero() {
		// The reading is no older than was asked for, however long the call took.
		if reply.CardsRead = asked.Add(-reply.Age); reply.CardsRead.Before(cardsSince) {
			reply.CardsRead = cardsSince
		}
	}
	return reply.Survey, err
}

// Admit asks the machine.
func (l *Link) Admit(ctx context.Context, fleet farm.Fleet, spec *job.Spec) error {
	_, err := call[nothing](ctx, l, admitCall, admitRequest{fleet, bare(*spec)})
	return err
}

// Preview implements backend.Previewer.
func (l *Link) Preview(ctx context.Context, launch backend.Launch) (string, error) {
	launch.Spec = bare(launch.Spec)
	return call[string](ctx, l, previewCall, launch)
}

// Examine tries the connection afresh, and has the machine test itself.
func (l *Link) Examine(ctx context.Context, fleet farm.Fleet) []backend.Finding {
	l.Retry()
	findings, err := call[[]backend.Finding](ctx, l, examineCall, fleet)
	if err != nil {
		return []backend.Finding{{Subject: l.Name, Fault: true, Message: err.Error()}}
	}
	return findings
}

// bare is a job with no variable in it, for a call that starts nothing.
func bare(spec job.Spec) job.Spec {
	spec.Context.Inherited, spec.Context.Variables, spec.Attachments = nil, nil, nil
	return spec
}

// Start sends the files that the allocation needs, and then the job, with only the variables that were named.
func (l *Link) Start(ctx context.Context, launch backend.Launch) error {
	m := l.mirror(launch.Ref)
	if m.Sent() && !m.Live() {
		return nil
	}
	s, err := l.located(ctx)
	if err != nil {
		return err
	}
	record, err := s.sendFiles(ctx, &launch)
	if err != nil {
		return fmt.Errorf("sending its files to %s: %w", l.Name, err)
	}
	if record.Rental, record.Machine = launch.Rental, l.Name; record.Rental != nil {
		if err := l.entrust(ctx, launch.Ref, record); err != nil {
			return err
		}
	}
	if err := m.markSent(record); err != nil {
		return err
	}
	launch.Spec.Context.Inherited = nil
	_, err = call[nothing](ctx, l, startCall, launch)
	return err
}

// Send delivers orders, after the checkpoints that their tasks resume from.
func (l *Link) Send(ctx context.Context, ref backend.Ref, orders []lease.Order) error {
	record, err := l.mirror(ref).sent()
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	s, err := l.connect(ctx)
	if err != nil {
		return err
	}
	if err := s.sendCheckpoints(ctx, record, orders); err != nil {
		return fmt.Errorf("sending checkpoints to %s: %w", l.Name, err)
	}
	_, err = call[nothing](ctx, l, sendCall, sendRequest{ref, orders})
	return err
}

// Watch reports a task's end only once its log and its files are here, so that the machine can then be lost.
func (l *Link) Watch(ctx context.Context, ref backend.Ref, cursor int64) (backend.Report, error) {
	m := l.mirror(ref)
	if !m.Sent() {
		return backend.Report{Cursor: cursor, Death: &ledger.Death{Message: "it never reached " + l.Name}}, nil
	}
	for {
		reply, err := call[watchReply](ctx, l, watchCall, placeRequest{ref, cursor})
		skew := time.Since(reply.Now)
		if err == nil && reply.LogSize > m.logSize() {
			err = l.copyLog(ctx, ref)
		}
		if err == nil {
			err = l.fetchFiles(ctx, m, reply.Events)
		}
		if err != nil {
			return backend.Report{}, err
		}
		if skew.Abs() > clockTolerance {
			shift(reply.Events, skew)
		}
		if l.renewGrant(ctx, ref); !reply.Quiet {
			return reply.Report, nil
		}
	}
}

// shift puts events on this machine's clock.
func shift(events []lease.Event, by time.Duration) {
	for _, e := range events {
		switch {
		case e.Start != nil:
			e.Start.At = e.Start.At.Add(by)
		case e.End != nil:
			e.End.At = e.End.At.Add(by)
		case e.Exit != nil:
			e.Exit.At = e.Exit.At.Add(by)
		}
	}
}

// Logs reads the mirror, after bringing it up to date if the machine answers.
func (l *Link) Logs(ctx context.Context, ref backend.Ref, r backend.LogRange, each func(lease.Output) error) error {
	m := l.mirror(ref)
	if r.To > m.logSize() && m.Live() {
		brief, cancel := context.WithTimeout(ctx, logPatience)
		defer cancel()
		_ = l.copyLog(brief, ref) // watching reports the trouble
	}
	return m.Spool().ReadLog(r.From, r.To, r.Last, each)
}

// Release leaves nothing of an allocation on the machine. Watch has copied all its log.
func (l *Link) Release(ctx context.Context, ref backend.Ref) error {
	m := l.mirror(ref)
	if !m.Live() {
		return nil
	}
	if err := m.syncLog(); err != nil {
		return err
	}
	if _, err := call[nothing](ctx, l, releaseCall, ref); err != nil {
		return err
	}
	l.copying.Delete(ref.Key)
	return m.Release(ctx)
}

// Remove deletes the mirrors, and what the machine has of the job if it answers. Otherwise its files there go as they age.
func (l *Link) Remove(ctx context.Context, id job.ID, refs []backend.Ref) error {
	ask, reached := removeRequest{Job: id}, false
	for _, ref := range refs {
		record, err := l.mirror(ref).sent()
		if reached = reached || err == nil; record.Attachments != nil && !slices.Contains(ask.Keys, record.Attachments.Key) {
			ask.Keys = append(ask.Keys, record.Attachments.Key)
		}
	}
	var errs []error
	if reached {
		brief, cancel := context.WithTimeout(ctx, removePatience)
		defer cancel()
		if _, err := call[nothing](brief, l, removeCall, ask); !errors.Is(err, ErrUnreachable) {
			errs = append(errs, err)
		}
	}
	for _, ref := range refs {
		errs = append(errs, l.mirror(ref).Remove(ctx))
	}
	return errors.Join(errs...)
}
