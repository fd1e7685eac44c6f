package server

import (
	"context"
	"errors"
	"net"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/backend/rented"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/deputy"
)

// rentedLine carries a deputy's calls to the rented machine that it is named for.
var rentedLine = deputy.Stream[string]{Name: "rented/line", Always: true, Open: func(_ context.Context, desk *deputy.Desk, machine string) (func(*net.UnixConn), error) {
	lodger, ok := desk.Backends[farm.Providers[0]].(*rented.Lodger)
	if !ok {
		return nil, errors.New("only a deputy takes a line to a rented machine")
	}
	serve := lodger.Line(machine)
	return func(conn *net.UnixConn) { serve(conn) }, nil
}}

// byOwner returns the backend that makes each call of one of the server's own as the job's owner.
func byOwner(pool *deputy.Pool, name string, own backend.Backend) backend.Backend {
	machines, rents := own.(*rented.Backend)
	if !rents {
		return pool.Backend(name)
	}
	return rented.Shared{Deputies: pool.Backend(name), Machines: machines, Line: func(ctx context.Context, owner ledger.Owner, machine string) (net.Conn, error) {
		return rentedLine.Dial(ctx, pool, owner, machine)
	}}
}
