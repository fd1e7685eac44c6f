package api

import (
	"context"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/team"
)

// Dashboard logs people in to the dashboard.
type Dashboard interface {
	// Invite makes a code that begins one session for a caller. The token is the one that they came with, if any.
	Invite(caller team.Caller, token string) (code string, expires time.Time)
	// Listen has the dashboard served on a port of loopback, where 0 is any, and gives the address.
	Listen(port int) (string, error)
}

// Invite is the body that asks for a login to the dashboard.
type Invite struct {
	// Port is the port of loopback to serve it on, for a caller on the socket.
	Port int `json:"port,omitempty"`
}

// Invitation is a login to the dashboard, at /login#code=CODE.
type Invitation struct {
	// Address is empty for a caller on the network, who has it already.
	Address   string    `json:"address,omitempty"`
	Code      string    `json:"code"`
	ExpiresAt time.Time `json:"expires_at"`
}

func (r routes) dashboardRoutes() []route {
	return []route{takes("POST /v1/ui", "Make a one-time code that logs the caller in to the dashboard", viewers, r.invite)}
}

// Networked reports whether a request came by TCP.
func Networked(req *http.Request) bool {
	_, tcp := req.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	return tcp
}

func (r routes) invite(req *http.Request, ask Invite) (reply Invitation, err error) {
	var token string
	switch {
	case r.Dashboard == nil:
		err = refuse.Errorf("this server has no dashboard")
	case !Networked(req):
		reply.Address, err = r.Dashboard.Listen(ask.Port)
	case ask.Port != 0:
		err = refuse.Errorf("over a network the dashboard is at the server's own address; leave the port out")
	default:
		_, token, _ = strings.Cut(req.Header.Get("Authorization"), " ")
		token = strings.TrimSpace(token)
	}
	if err == nil {
		reply.Code, reply.ExpiresAt = r.Dashboard.Invite(callerOf(req), token)
	}
	return reply, err
}

// Invite asks for a login to the dashboard.
func (c *Client) Invite(ctx context.Context, ask Invite) (Invitation, error) {
	return repeating[Invitation](ctx, c, http.MethodPost, "ui", &ask)
}
