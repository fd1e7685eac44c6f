package store

import (
	"errors"

	"github.com/croft/croft/internal/core/ledger"
)

// Secret is a sealed value.
type Secret struct {
	Owner ledger.Owner
	Name  string
	// KeyID tells which key sealed it.
	KeyID  string
	Sealed []byte
	// Updated is in seconds since the epoch.
	Updated int64
}

// Secrets returns an owner's secrets, by name.
func (s *Store) Secrets(owner ledger.Owner) ([]Secret, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return all(s, `SELECT owner, name, key_id, sealed, updated FROM secrets WHERE owner = ? ORDER BY name`, args{owner},
		func(x *Secret) args { return args{&x.Owner, &x.Name, &x.KeyID, &x.Sealed, &x.Updated} })
}

// HasSecrets reports whether anyone has a secret.
func (s *Store) HasSecrets() (has bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	err = s.row(`SELECT EXISTS (SELECT 1 FROM secrets)`, nil, &has)
	return has, err
}

// SaveSecret commits a secret, whether new or changed.
func (s *Store) SaveSecret(secret Secret) error {
	if len(secret.Sealed) == 0 {
		return errors.New("a secret must have a value")
	}
	return s.Commit(Changes{secrets: []Secret{secret}})
}

// RemoveSecret deletes a secret, if there is one.
func (s *Store) RemoveSecret(owner ledger.Owner, name string) error {
	return s.Commit(Changes{secrets: []Secret{{Owner: owner, Name: name}}, Urgent: true})
}

// putSecret deletes one that has no value.
func (s *Store) putSecret(x Secret) error {
	if len(x.Sealed) == 0 {
		return s.exec(`DELETE FROM secrets WHERE owner = ? AND name = ?`, args{x.Owner, x.Name})
	}
	return s.exec(`INSERT OR REPLACE INTO secrets (owner, name, key_id, sealed, updated) VALUES (?, ?, ?, ?, ?)`, args{x.Owner, x.Name, x.KeyID, x.Sealed, x.Updated})
}
