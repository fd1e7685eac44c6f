package api

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/croft/croft/internal/account"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/team"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/token"
)

const (
	// TokenLife is a token's unless another is asked for.
	TokenLife        = unit.Duration(90 * 24 * time.Hour)
	longestTokenName = 64
)

// TokenRequest is the body that makes a token. By default it is the caller's, as a user.
type TokenRequest struct {
	User string    `json:"user,omitempty"`
	Role team.Role `json:"role,omitempty"`
	Name string    `json:"name,omitempty"`
	// Life, if zero, is TokenLife or what is left of the caller's own token.
	Life    unit.Duration `json:"life_seconds,omitempty"`
	Forever bool          `json:"forever,omitempty"`
}

// NewToken is the only place where a token's secret appears.
type NewToken struct {
	team.Token
	Secret string `json:"token"`
}

// TokenList is tokens without their secrets.
type TokenList struct {
	Tokens []team.Token `json:"tokens"`
}

func (r routes) tokenRoutes() []route {
	return []route{
		takes("POST /v1/tokens", "Make a token", users, r.makeToken),
		gives("GET /v1/tokens", "List the caller's tokens, or for an admin everyone's", users, r.listTokens),
		gives("DELETE /v1/tokens/{token}", "Revoke a token, by id or name, and those made with it", users, r.revokeToken),
	}
}

func (r routes) makeToken(req *http.Request, ask TokenRequest) (made NewToken, err error) {
	by := visitOf(req).credential
	if len(ask.Name) > longestTokenName || strings.HasPrefix(ask.Name, token.Prefix) || strings.ContainsFunc(ask.Name, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return made, refuse.Errorf("a token's name is one line of at most %d bytes that does not begin with %s", longestTokenName, token.Prefix)
	}
	t := team.Token{Label: ask.Name, Maker: by.caller.Name, Created: time.Now()}
	if t.Caller, err = r.bearer(req.Context(), by.caller, ask); err != nil {
		return made, err
	}
	if t.Expires, err = expiry(ask, by.pass, t.Created); err != nil {
		return made, err
	}
	if by.pass != nil {
		t.Parent = by.pass.ID
	}
	if t.Role == team.Admin && t.Owner != ownAccount() && account.InGroup(req.Context(), t.Owner, r.AdminGroup) {
		t.Group = r.AdminGroup
	}
	made.Token, made.Secret, err = r.Tokens.Add(t)
	return made, err
}

// bearer is who a new token stands for, if its maker may give that.
func (r routes) bearer(ctx context.Context, maker team.Caller, ask TokenRequest) (bearer team.Caller, err error) {
	bearer = maker
	if bearer.Role, err = team.ParseRole(string(cmp.Or(ask.Role, team.User))); err != nil {
		return bearer, err
	}
	if ask.User != "" && ask.User != maker.Name || maker.Owner != ownAccount() {
		a, err := account.Find(ctx, cmp.Or(ask.User, strconv.Itoa(int(maker.Owner))))
		if err != nil {
			return bearer, err
		}
		bearer.Owner, bearer.Name = a.Owner, a.Name
	}
	switch {
	case !maker.Role.AtLeast(bearer.Role):
		return bearer, forbidden("you are a %s here, and cannot make a stronger token; ask an administrator", maker.Role)
	case !maker.Keeps(bearer.Owner):
		return bearer, forbidden("only an administrator can make a token for someone else; %s can make their own", bearer.Name)
	case bearer.Owner == ownAccount() && maker.Owner != bearer.Owner && bearer.Role != team.Viewer:
		return bearer, forbidden("only %s can make a token that runs tasks as %[1]s", bearer.Name)
	}
	return bearer, r.canServe(bearer)
}

// expiry is when a new token ends, which is no later than the one that made it.
func expiry(ask TokenRequest, parent *token.Pass, now time.Time) (*time.Time, error) {
	if ask.Life < 0 || ask.Life > 0 && ask.Forever {
		return nil, refuse.Errorf("a token lasts either for a time above zero, or for ever")
	}
	end := now.Add(time.Duration(cmp.Or(ask.Life, TokenLife)))
	switch outlives := parent != nil && parent.Expires != nil && (ask.Forever || end.After(*parent.Expires)); {
	case outlives && (ask.Forever || ask.Life > 0):
		return nil, forbidden("your own token expires at %s, and one made with it cannot last longer; leave out --expires", parent.Expires.Format(time.RFC3339))
	case outlives:
		return parent.Expires, nil
	case ask.Forever:
		return nil, nil
	}
	return &end, nil
}

func (r routes) listTokens(req *http.Request) (list TokenList, err error) {
	caller := callerOf(req)
	list.Tokens, err = r.Tokens.List(func(t team.Token) bool {
		// A weak token must not reach its owner's stronger ones.
		return caller.Keeps(t.Owner) && (caller.Role.AtLeast(t.Role) || visitOf(req).pass == nil || visitOf(req).pass.ID == t.ID)
	})
	return list, err
}

func (r routes) revokeToken(req *http.Request) (TokenList, error) {
	list, err := r.listTokens(req)
	if err != nil {
		return list, err
	}
	name := req.PathValue("token")
	found := slices.DeleteFunc(list.Tokens, func(t team.Token) bool { return t.ID != name && t.Label != name })
	// An id wins, so that nobody can shield a token by naming another after it.
	if at := slices.IndexFunc(found, func(t team.Token) bool { return t.ID == name }); at >= 0 {
		found = found[at : at+1]
	}
	switch len(found) {
	case 0:
		return list, failure(http.StatusNotFound, "there is no token %.64q for you to revoke; `croft token ls` lists them", name)
	case 1:
		list.Tokens, err = r.Tokens.Revoke(found[0].ID)
		return list, err
	}
	return list, refuse.Errorf("%d tokens are named %q; give an id from `croft token ls`", len(found), name)
}

// MakeToken returns a new token with its secret.
func (c *Client) MakeToken(ctx context.Context, ask TokenRequest) (NewToken, error) {
	return repeatingOn[NewToken](ctx, c, errStopping, http.MethodPost, "tokens", &ask)
}

// Tokens lists those that the caller may revoke.
func (c *Client) Tokens(ctx context.Context) ([]team.Token, error) {
	list, err := get[TokenList](ctx, c, "tokens")
	return list.Tokens, err
}

// RevokeToken ends a token and those made with it, and returns them.
func (c *Client) RevokeToken(ctx context.Context, name string) ([]team.Token, error) {
	list, err := repeatingOn[TokenList, none](ctx, c, errStopping, http.MethodDelete, "tokens/"+strings.TrimPrefix(jobPath(name, ""), "jobs/"), nil)
	return list.Tokens, err
}
