package rented

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/backend/remote"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/rent"
	"github.com/croft/croft/internal/home"
)

// Lodger is the backend in a guest's deputy, which has no keys and no roster. Shared gives
// it a line to each of the guest's machines, and says in each handle whether that has gone.
type Lodger struct {
	allocations
	// lines has a *remote.Link for each machine's name.
	lines sync.Map
}

var _ backend.Backend = (*Lodger)(nil)

// NewLodger has no line yet.
func NewLodger(h home.Home) *Lodger {
	l := &Lodger{}
	l.allocations = allocations{home: h, reach: l.reach}
	return l
}

// Line has a machine's calls wait for serve, and then go on its connection for as long as that is open.
func (l *Lodger) Line(machine string) (serve func(net.Conn)) {
	link, relayed := remote.NewRelayed(machine, l.mirrors())
	l.lines.Store(machine, link)
	return func(conn net.Conn) {
		relayed(conn)
		l.lines.CompareAndDelete(machine, link)
	}
}

func (l *Lodger) reach(ref backend.Ref) (*remote.Link, *rent.Gone, error) {
	h, err := handleOf(ref)
	if err != nil || h.Gone != nil {
		return nil, h.Gone, err
	}
	if link, ok := l.lines.Load(h.Machine); ok {
		return link.(*remote.Link), nil, nil
	}
	return nil, nil, fmt.Errorf("the line to %s has closed", h.Machine)
}

// Survey implements backend.Backend, by failing: the server surveys the machines that it rents.
func (*Lodger) Survey(context.Context, farm.Fleet, time.Time) (backend.Survey, error) {
	return backend.Survey{}, errors.ErrUnsupported
}

// Start implements backend.Backend, for a launch that the server has made ready.
func (l *Lodger) Start(ctx context.Context, launch backend.Launch) error {
	link, _, err := l.reach(launch.Ref)
	if link == nil {
		return err
	}
	return link.Start(ctx, launch)
}
