package store

import (
	"errors"

	"github.com/croft/croft/internal/core/team"
)

// Token is a token with the SHA-256 of its secret.
type Token struct {
	team.Token
	Digest []byte
}

// Tokens returns all tokens.
func (s *Store) Tokens() ([]Token, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return all(s, `SELECT digest, record FROM tokens`, nil, func(t *Token) args { return args{&t.Digest, asJSON(&t.Token)} })
}

// SaveToken commits a token, whether new or changed.
func (s *Store) SaveToken(t Token) error {
	return s.commitOne(false, `INSERT INTO tokens (id, digest, record) VALUES (?, ?, ?) ON CONFLICT (digest) DO UPDATE SET record = excluded.record`,
		args{t.ID, t.Digest, asJSON(&t.Token)})
}

// RemoveTokens deletes tokens, even on a full disk.
func (s *Store) RemoveTokens(ids []string) error {
	return s.commitOne(true, `DELETE FROM tokens WHERE id IN (SELECT value FROM json_each(?))`, oneJSON(&ids))
}

// commitOne is Commit for a single statement.
func (s *Store) commitOne(urgent bool, query string, params args) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.explain(s.exec(query, params))
	if errors.Is(err, ErrFull) && s.makeRoom(urgent) {
		err = s.explain(s.exec(query, params))
	}
	return err
}
