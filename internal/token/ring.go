package token

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/team"
	"github.com/croft/croft/internal/store"
)

const (
	// mostEach bounds one account's tokens.
	mostEach = 100
	// noteUseEvery keeps a token's use from costing a write for each request.
	noteUseEvery = time.Hour
	// keptExpired is how long an expired token is still listed, and told apart from a wrong one.
	keptExpired = 30 * 24 * time.Hour
)

// ErrInvalid is inside the error for a secret that opens nothing.
var ErrInvalid = errors.New("the token is not valid")

// Ring is a server's tokens. It reads them when they are first needed, and is safe for concurrent use.
type Ring struct {
	db *store.Store

	mu   sync.Mutex
	kept map[digest]*kept
}

type kept struct {
	Pass
	end context.CancelFunc
}

// Pass is a token that was presented.
type Pass struct {
	team.Token
	// Life ends when the token is revoked or expires.
	Life context.Context
}

// NewRing keeps tokens in a store.
func NewRing(db *store.Store) *Ring { return &Ring{db: db} }

func (r *Ring) load() error {
	if r.kept != nil {
		return nil
	}
	stored, err := r.db.Tokens()
	if err != nil {
		return err
	}
	r.kept = map[digest]*kept{}
	for _, t := range stored {
		r.keep(digest(t.Digest), t.Token)
	}
	return nil
}

func (r *Ring) keep(d digest, t team.Token) {
	k := &kept{Pass: Pass{Token: t}}
	if t.Expires == nil {
		k.Life, k.end = context.WithCancel(context.Background())
	} else {
		k.Life, k.end = context.WithDeadline(context.Background(), *t.Expires)
	}
	r.kept[d] = k
}

// Check finds a secret's token.
func (r *Ring) Check(secret string, now time.Time) (Pass, error) {
	d := digestOf(secret)
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.load(); err != nil {
		return Pass{}, err
	}
	k := r.kept[d]
	switch {
	case k == nil:
		return Pass{}, fmt.Errorf("%w: it may be mistyped, revoked or another server's", ErrInvalid)
	case k.Expired(now):
		return Pass{}, fmt.Errorf("%w: it expired at %s", ErrInvalid, k.Expires.Format(time.RFC3339))
	case k.Used == nil || now.Sub(*k.Used) >= noteUseEvery:
		k.Used = &now
		_ = r.db.SaveToken(store.Token{Token: k.Token, Digest: d[:]}) // a full disk must not lock out who would clear it
	}
	return k.Pass, nil
}

// Add gives a token its id, and returns it with its secret once it is on disk.
func (r *Ring) Add(t team.Token) (made team.Token, secret string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.load(); err != nil {
		return made, "", err
	}
	if err := r.remove(r.list(func(old team.Token) bool { return old.Expired(t.Created.Add(-keptExpired)) })); err != nil {
		return made, "", err
	}
	if t.Parent != "" && len(r.list(func(p team.Token) bool { return p.ID == t.Parent })) == 0 {
		return made, "", refuse.Errorf("your own token has just been revoked")
	}
	theirs := r.list(func(other team.Token) bool { return other.Owner == t.Owner })
	if len(theirs) >= mostEach {
		return made, "", refuse.Errorf("%s has %d tokens, which is the most; `croft token revoke` some", t.Name, len(theirs))
	}
	secret = newSecret()
	t.ID = IDOf(secret)
	d := digestOf(secret)
	if err := r.db.SaveToken(store.Token{Token: t, Digest: d[:]}); err != nil {
		return made, "", err
	}
	r.keep(d, t)
	return t, secret, nil
}

// List returns the wanted tokens, oldest first.
func (r *Ring) List(wanted func(team.Token) bool) ([]team.Token, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	err := r.load()
	return r.list(wanted), err
}

func (r *Ring) list(wanted func(team.Token) bool) []team.Token {
	found := []team.Token{}
	for _, k := range r.kept {
		if wanted(k.Token) {
			found = append(found, k.Token)
		}
	}
	slices.SortFunc(found, func(a, b team.Token) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID)) })
	return found
}

// Revoke ends a token and all that were made with it, and returns them.
func (r *Ring) Revoke(id string) ([]team.Token, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.load(); err != nil {
		return nil, err
	}
	doomed := r.list(func(t team.Token) bool { return t.ID == id })
	for i := 0; i < len(doomed); i++ {
		doomed = append(doomed, r.list(func(t team.Token) bool { return t.Parent == doomed[i].ID })...)
	}
	return doomed, r.remove(doomed)
}

func (r *Ring) remove(tokens []team.Token) error {
	if len(tokens) == 0 {
		return nil
	}
	var ids []string
	for _, t := range tokens {
		ids = append(ids, t.ID)
	}
	if err := r.db.RemoveTokens(ids); err != nil {
		return err
	}
	for d, k := range r.kept {
		if slices.Contains(ids, k.ID) {
			k.end()
			delete(r.kept, d)
		}
	}
	return nil
}
