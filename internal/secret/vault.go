// Package secret keeps each owner's secrets, sealed with a key that is not in
// the database. A value comes out only into the launch of its owner's job.
package secret

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/store"
)

const (
	// mostSecrets keeps one owner from filling the server's disk.
	mostSecrets = 200
	// distinctive is the length from which a variable that equals a secret is a copy of it, and no coincidence.
	distinctive = 12
)

// Vault is safe for concurrent use. It reads the key for each call that needs it, so one that is put back works at once.
type Vault struct {
	db     *store.Store
	getenv func(string) string
}

// NewVault does no I/O.
func NewVault(db *store.Store, getenv func(string) string) Vault { return Vault{db, getenv} }

// Entry is all that is ever shown of a secret.
type Entry struct {
	Name      string    `json:"name"`
	UpdatedAt time.Time `json:"updated_at"`
	// Fault says why a job could not be given it.
	Fault string `json:"fault,omitempty"`
}

func entryOf(s store.Secret) Entry { return Entry{Name: s.Name, UpdatedAt: time.Unix(s.Updated, 0)} }

// label is authenticated with a value, which so cannot be moved to another owner or name.
func label(owner ledger.Owner, name string) []byte { return fmt.Appendf(nil, "%d/%s", owner, name) }

func (v Vault) keyPath() string { return KeyPath(v.db.Dir(), v.getenv) }

func (v Vault) key() (key, error) {
	k, err := readKey(v.keyPath())
	if errors.Is(err, fs.ErrNotExist) {
		return k, fmt.Errorf("the server's key for secrets, %s, is missing; put it back, or else write 32 random bytes to it, with mode 600, and set each secret again", v.keyPath())
	} else if err != nil {
		return k, fmt.Errorf("the server's key for secrets cannot be used: %w", err)
	}
	return k, nil
}

// ensureKey makes the first key. It makes no second, which would hide the loss of the first.
func (v Vault) ensureKey() error {
	if _, err := readKey(v.keyPath()); !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if used, err := v.db.HasSecrets(); used || err != nil {
		return err
	}
	if err := makeKey(v.keyPath()); err != nil {
		return fmt.Errorf("making a key for secrets: %w", err)
	}
	return nil
}

// Set stores a secret, or replaces its value.
func (v Vault) Set(owner ledger.Owner, name string, value job.Text) (Entry, error) {
	if err := job.CheckSecretName(name); err != nil {
		return Entry{}, err
	}
	if err := job.CheckSecretValue(value); err != nil {
		return Entry{}, err
	}
	own, err := v.db.Secrets(owner)
	if err != nil {
		return Entry{}, err
	}
	if _, err := find(own, name); err != nil && len(own) >= mostSecrets {
		return Entry{}, refuse.Errorf("you have %d secrets, which is the most; `croft secret rm` removes one", len(own))
	}
	if err := v.ensureKey(); err != nil {
		return Entry{}, err
	}
	k, err := v.key()
	if err != nil {
		return Entry{}, err
	}
	s := store.Secret{Owner: owner, Name: name, KeyID: k.id, Sealed: k.Seal(nil, nil, []byte(value), label(owner, name)), Updated: time.Now().Unix()}
	return entryOf(s), v.db.SaveSecret(s)
}

// List returns an owner's secrets, by name.
func (v Vault) List(owner ledger.Owner) ([]Entry, error) {
	own, err := v.db.Secrets(owner)
	entries := make([]Entry, len(own))
	for i, s := range own {
		entries[i] = entryOf(s)
		if _, err := v.open(s); err != nil {
			entries[i].Fault = err.Error()
		}
	}
	return entries, err
}

// Remove deletes a secret. It needs no key.
func (v Vault) Remove(owner ledger.Owner, name string) (Entry, error) {
	if err := job.CheckSecretName(name); err != nil {
		return Entry{}, err
	}
	own, err := v.db.Secrets(owner)
	if err != nil {
		return Entry{}, err
	}
	s, err := find(own, name)
	if err != nil {
		return Entry{}, err
	}
	return entryOf(s), v.db.RemoveSecret(owner, name)
}

func find(own []store.Secret, name string) (store.Secret, error) {
	var names []string
	for _, s := range own {
		if s.Name == name {
			return s, nil
		}
		names = append(names, s.Name)
	}
	if near := refuse.Nearest(name, names); near != "" {
		return store.Secret{}, refuse.Errorf("you have no secret %q; did you mean %q?", name, near)
	}
	return store.Secret{}, refuse.Errorf("you have no secret %q; `croft secret ls` lists yours, and `croft secret set` stores one", name)
}

func (v Vault) open(s store.Secret) (job.Text, error) {
	k, err := v.key()
	if err != nil {
		return "", err
	}
	if k.id != s.KeyID {
		return "", fmt.Errorf("secret %s was stored with another key than %s; put that key back, or run `croft secret set %[1]s` again", s.Name, v.keyPath())
	}
	value, err := k.Open(nil, nil, s.Sealed, label(s.Owner, s.Name))
	if err != nil {
		return "", fmt.Errorf("secret %s is damaged; run `croft secret set %[1]s` again", s.Name)
	}
	return job.Text(value), nil
}

// wanted returns the owner's secrets, and reads nothing for a job that names none.
func (v Vault) wanted(owner ledger.Owner, ctx *job.Context) ([]store.Secret, error) {
	if !slices.ContainsFunc(ctx.Variables, func(x job.Variable) bool { return x.Secret != "" }) {
		return nil, nil
	}
	return v.db.Secrets(owner)
}

// Admit refuses a job whose secrets cannot be had. It takes them out of the submitter's
// environment, which is stored with the job, and is often where they were set from.
func (v Vault) Admit(owner ledger.Owner, ctx *job.Context) error {
	own, err := v.wanted(owner, ctx)
	if err != nil {
		return err
	}
	for _, variable := range ctx.Variables {
		if variable.Secret == "" {
			continue
		}
		s, err := find(own, variable.Secret)
		if err != nil {
			return err
		}
		value, err := v.open(s)
		if err != nil {
			return err
		}
		ctx.Inherited = slices.DeleteFunc(slices.Clone(ctx.Inherited), func(entry job.Text) bool {
			name, text, _ := strings.Cut(string(entry), "=")
			return name == variable.Name || text == string(value) && (name == s.Name || len(text) >= distinctive)
		})
	}
	return nil
}

// Fill gives a launch's variables their secrets, or says in ctx.Lacks why not. Its error is one that may pass.
func (v Vault) Fill(owner ledger.Owner, ctx *job.Context) error {
	own, err := v.wanted(owner, ctx)
	if err != nil {
		return err
	}
	ctx.Lacks = ""
	for i, variable := range ctx.Variables {
		if variable.Secret == "" {
			continue
		}
		if s, err := find(own, variable.Secret); err != nil {
			ctx.Lacks = fmt.Sprintf("its secret %s has been removed; run `croft secret set %[1]s`, and retry the job", variable.Secret)
		} else if ctx.Variables[i].Value, err = v.open(s); err != nil {
			ctx.Lacks = err.Error()
		}
	}
	return nil
}
