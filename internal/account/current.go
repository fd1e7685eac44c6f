package account

import (
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/refuse"
)

// memoryTime is how long a change to an account or its groups may go unnoticed.
const memoryTime = 5 * time.Second

// recent remembers an answer about each owner, and has callers who want the same one at once share a look-up.
type recent[T any] struct{ answers sync.Map }

type answer[T any] struct {
	mu    sync.Mutex
	value T
	err   error
	at    time.Time
}

func (r *recent[T]) get(owner ledger.Owner, look func() (T, error)) (T, error) {
	known, _ := r.answers.LoadOrStore(owner, &answer[T]{})
	a := known.(*answer[T])
	a.mu.Lock()
	defer a.mu.Unlock()
	if time.Since(a.at) >= memoryTime {
		a.value, a.err = look()
		a.at = time.Now()
	}
	return a.value, a.err
}

var current recent[Account]

// Still refuses unless an owner is, as of the last few seconds, an account of that name that is not barred.
func Still(ctx context.Context, owner ledger.Owner, name string) error {
	a, err := current.get(owner, func() (Account, error) {
		ctx := context.WithoutCancel(ctx) // others share the answer
		a, err := Find(ctx, strconv.Itoa(int(owner)))
		if err == nil {
			err = Barred(ctx, a, time.Now())
		}
		return a, err
	})
	if err == nil && a.Name != name {
		return refuse.Errorf("user id %d is no longer %s's", owner, name)
	}
	return err
}
