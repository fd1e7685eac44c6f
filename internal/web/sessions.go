package web

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/team"
)

const (
	codeLife    = 2 * time.Minute
	sessionLife = 24 * time.Hour
	// mostEach bounds one person's codes, and their sessions. Their oldest makes way.
	mostEach = 32
)

// pass is a secret that stands for someone until a time.
type pass struct {
	secret  string
	expires time.Time
	caller  team.Caller
	// token, if they came with one, is shown to the API on each call, so that revoking it ends the session.
	token string
	// A session also has a cookie, and a context that ends with it.
	cookie string
	open   context.Context
	end    context.CancelFunc
}

// present returns the request as the pass's holder would make it.
func (p pass) present(req *http.Request) *http.Request {
	if p.token == "" {
		req = req.Clone(api.Vouch(req.Context(), p.caller))
		req.Header.Del("Authorization")
		return req
	}
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", "Bearer "+p.token)
	return req
}

// bound has a call end when the session does.
func (p pass) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(p.open, cancel)
	return ctx, func() { stop(); cancel() }
}

// sessions are kept in memory alone, so that whoever takes the port after this server learns nothing of use.
type sessions struct {
	now          func() time.Time
	mu           sync.Mutex
	codes, begun []pass
}

// Invite implements api.Dashboard.
func (s *sessions) Invite(caller team.Caller, token string) (code string, expires time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := pass{secret: rand.Text(), expires: s.now().Add(codeLife), caller: caller, token: token, end: func() {}}
	s.codes = s.with(s.codes, p)
	return p.secret, p.expires
}

// with adds a pass to a list, and drops those that have expired or are one too many.
func (s *sessions) with(list []pass, added pass) []pass {
	list = slices.DeleteFunc(list, func(p pass) bool { return !s.now().Before(p.expires) })
	var theirs []int
	for i, p := range list {
		if p.caller.Owner == added.caller.Owner {
			theirs = append(theirs, i)
		}
	}
	if len(theirs) >= mostEach {
		list[theirs[0]].end()
		list = slices.Delete(list, theirs[0], theirs[0]+1)
	}
	return append(list, added)
}

// index finds the unexpired pass that has a secret, or gives -1.
func (s *sessions) index(list []pass, secret string, of func(pass) string) int {
	now := s.now()
	return slices.IndexFunc(list, func(p pass) bool {
		return subtle.ConstantTimeCompare([]byte(of(p)), []byte(secret)) == 1 && now.Before(p.expires)
	})
}

func secretOf(p pass) string { return p.secret }

// take removes the pass that has a secret from a list.
func (s *sessions) take(list *[]pass, secret string) (p pass, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := s.index(*list, secret, secretOf)
	if at >= 0 {
		p = (*list)[at]
		*list = slices.Delete(*list, at, at+1)
		p.end()
	}
	return p, at >= 0
}

func (s *sessions) redeem(code string) (pass, bool) { return s.take(&s.codes, code) }

func (s *sessions) finish(key string) { s.take(&s.begun, key) }

func (s *sessions) begin(caller team.Caller, token string) pass {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := pass{secret: rand.Text(), cookie: rand.Text(), expires: s.now().Add(sessionLife), caller: caller, token: token}
	p.open, p.end = context.WithTimeout(context.Background(), sessionLife)
	s.begun = s.with(s.begun, p)
	return p
}

func (s *sessions) find(key string) (pass, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if at := s.index(s.begun, key, secretOf); at >= 0 {
		return s.begun[at], true
	}
	return pass{}, false
}

func (s *sessions) opensFiles(cookie string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.index(s.begun, cookie, func(p pass) string { return p.cookie }) >= 0
}
