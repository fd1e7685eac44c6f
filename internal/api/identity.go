package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/croft/croft/internal/account"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/team"
	"github.com/croft/croft/internal/token"
)

type peerKey struct{}

// withPeer notes who is at the other end of a connection, if the kernel says.
func withPeer(ctx context.Context, conn net.Conn) context.Context {
	if peer, known := peerOf(conn); known {
		return context.WithValue(ctx, peerKey{}, peer)
	}
	return ctx
}

func peerOf(conn net.Conn) (peer ledger.Owner, known bool) {
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		return 0, false
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, false
	}
	var uid uint32
	controlErr := raw.Control(func(fd uintptr) { uid, err = peerUID(int(fd)) })
	return ledger.Owner(uid), controlErr == nil && err == nil
}

type vouchedKey struct{}

// Vouch has requests with this context taken for a caller whom the socket identified earlier.
// The caller's role is a ceiling: they lose what they would by now lose on the socket.
func Vouch(ctx context.Context, caller team.Caller) context.Context {
	return context.WithValue(ctx, vouchedKey{}, caller)
}

// credential is how a caller is known.
type credential struct {
	caller team.Caller
	// pass is nil unless it is a token.
	pass *token.Pass
	// own marks the server's account on its socket, which nothing limits.
	own bool
}

func ownAccount() ledger.Owner { return ledger.Owner(os.Geteuid()) }

func (r routes) identify(req *http.Request) (credential, error) {
	if vouched, ok := req.Context().Value(vouchedKey{}).(team.Caller); ok {
		c, err := r.byPeer(req.Context(), vouched.Owner)
		if !vouched.Role.AtLeast(c.caller.Role) {
			c.caller.Role = vouched.Role
		}
		if err == nil && !c.own {
			err = account.Still(req.Context(), vouched.Owner, vouched.Name)
		}
		if refuse.Is(err) {
			err = failure(http.StatusUnauthorized, "%w", err)
		}
		return c, err
	}
	if peer, ok := req.Context().Value(peerKey{}).(ledger.Owner); ok {
		return r.byPeer(req.Context(), peer)
	}
	scheme, secret, _ := strings.Cut(req.Header.Get("Authorization"), " ")
	if secret = strings.TrimSpace(secret); !strings.EqualFold(scheme, "Bearer") || secret == "" {
		return credential{}, failure(http.StatusUnauthorized, "this server needs a token; %s", howToGetOne)
	}
	c, err := r.byToken(req.Context(), secret)
	if errors.Is(err, token.ErrInvalid) {
		err = cmp.Or(r.limits.failLogin(req.RemoteAddr), failure(http.StatusUnauthorized, "%w; %s", err, howToGetOne))
	}
	return c, err
}

const howToGetOne = "run `croft token create` on the server's machine, or ask an administrator to, and put the result in CROFT_TOKEN"

func (r routes) byPeer(ctx context.Context, peer ledger.Owner) (credential, error) {
	own, role := peer == ownAccount(), team.User
	switch {
	case !own && !r.Shared: // this backs up the socket's permissions
		return credential{}, forbidden("this server answers only the user who runs it")
	case own || account.InGroup(ctx, peer, r.AdminGroup):
		role = team.Admin
	}
	return credential{caller: team.Caller{Owner: peer, Name: account.Name(peer), Role: role}, own: own}, nil
}

func (r routes) byToken(ctx context.Context, secret string) (credential, error) {
	pass, err := r.Tokens.Check(secret, time.Now())
	if err != nil {
		return credential{}, err
	}
	caller := pass.Caller
	if caller.Owner != ownAccount() {
		if err = r.canServe(caller); err == nil {
			err = account.Still(ctx, caller.Owner, caller.Name)
		}
	}
	if refuse.Is(err) {
		err = fmt.Errorf("%w: %w", token.ErrInvalid, err)
	}
	if pass.Group != "" && !account.InGroup(ctx, caller.Owner, pass.Group) {
		caller.Role = team.User
	}
	return credential{caller: caller, pass: &pass}, err
}

// canServe refuses a caller whose tasks would run as someone else.
func (r routes) canServe(caller team.Caller) error {
	if r.Shared || r.Deputies.ActsForOthers() || caller.Owner == ownAccount() || caller.Role == team.Viewer {
		return nil
	}
	return refuse.Errorf("this server runs every task as %s, so %s can only be a viewer; root's `croft serve --shared` runs each as its owner",
		account.Name(ownAccount()), caller.Name)
}

// Identity is who the server takes a caller for.
type Identity struct {
	team.Caller
	// Shared is set if the server runs several accounts' jobs.
	Shared bool `json:"shared"`
	// Barred is why nothing can run as the caller, if that is so.
	Barred string `json:"barred,omitempty"`
	// Token is absent on the socket.
	Token *team.Token `json:"token,omitempty"`
}

func (r routes) whoami(req *http.Request) (Identity, error) {
	who := Identity{Caller: callerOf(req), Shared: r.Shared}
	if pass := visitOf(req).pass; pass != nil {
		who.Token = &pass.Token
	} else if r.Deputies.ActsForOthers() { // a token would not have got this far
		if err := r.Deputies.Barred(req.Context(), who.Owner); refuse.Is(err) {
			who.Barred = err.Error()
		}
	}
	return who, nil
}

// Whoami asks who the server takes the caller for.
func (c *Client) Whoami(ctx context.Context) (Identity, error) {
	return get[Identity](ctx, c, "whoami")
}
