package api

import (
	"context"
	"net"
	"net/http"
	"os"

	"github.com/croft/croft/internal/account"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/team"
)

type peerKey struct{}

// withPeer notes who is at the other end of a connection, if the kernel says.
func withPeer(ctx context.Context, conn net.Conn) context.Context {
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		return ctx
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return ctx
	}
	var uid uint32
	if controlErr := raw.Control(func(fd uintptr) { uid, err = peerUID(int(fd)) }); controlErr != nil || err != nil {
		return ctx
	}
	return context.WithValue(ctx, peerKey{}, ledger.Owner(uid))
}

type vouchedKey struct{}

// Vouch has requests with this context taken for a caller whom the socket identified earlier.
// The caller's role is a ceiling: they lose what they would by now lose on the socket.
func Vouch(ctx context.Context, caller team.Caller) context.Context {
	return context.WithValue(ctx, vouchedKey{}, caller)
}

func (r routes) identify(req *http.Request) (team.Caller, error) {
	peer, known := req.Context().Value(peerKey{}).(ledger.Owner)
	ceiling := team.Admin
	if vouched, ok := req.Context().Value(vouchedKey{}).(team.Caller); ok {
		peer, ceiling, known = vouched.Owner, vouched.Role, true
	}
	role := team.User
	switch {
	case !known:
		return team.Caller{}, failure(http.StatusUnauthorized, "this server needs a token")
	case peer == ledger.Owner(os.Geteuid()):
		role = team.Admin
	case !r.Shared: // this backs up the socket's permissions
		return team.Caller{}, forbidden("this server answers only the user who runs it")
	case account.InGroup(req.Context(), peer, r.AdminGroup):
		role = team.Admin
	}
	if !ceiling.AtLeast(role) {
		role = ceiling
	}
	return team.Caller{Owner: peer, Name: account.Name(peer), Role: role}, nil
}

// Identity is who the server takes a caller for.
type Identity struct {
	team.Caller
	// Shared is set if the server runs several accounts' jobs.
	Shared bool `json:"shared"`
}

func (r routes) whoami(req *http.Request) (Identity, error) {
	return Identity{callerOf(req), r.Shared}, nil
}

// Whoami asks who the server takes the caller for.
func (c *Client) Whoami(ctx context.Context) (Identity, error) {
	return get[Identity](ctx, c, "whoami")
}
