package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
)

// args are a statement's parameters, which database/sql takes untyped.
type args = []any

// The helpers below need s.mu. They take no context: statements are short, and
// an interrupted one would roll back the connection's transaction.

func (s *Store) prepared(query string) (*sql.Stmt, error) {
	if statement := s.statements[query]; statement != nil {
		return statement, nil
	}
	statement, err := s.conn.PrepareContext(context.Background(), query)
	if err == nil {
		s.statements[query] = statement
	}
	return statement, err
}

func (s *Store) exec(query string, params args) error {
	statement, err := s.prepared(query) //nolint:sqlclosecheck // kept until the store closes
	if err != nil {
		return err
	}
	_, err = statement.Exec(params...)
	return err
}

// row reads one row, or returns ErrNotFound.
func (s *Store) row(query string, params args, into ...any) error {
	statement, err := s.prepared(query) //nolint:sqlclosecheck // kept until the store closes
	if err != nil {
		return err
	}
	if err = statement.QueryRow(params...).Scan(into...); errors.Is(err, sql.ErrNoRows) {
		return ErrNotFound
	}
	return err
}

// all reads rows into new values, whose columns are named by into.
func all[T any](s *Store, query string, params args, into func(*T) args) ([]T, error) {
	statement, err := s.prepared(query) //nolint:sqlclosecheck // kept until the store closes
	if err != nil {
		return nil, err
	}
	rows, err := statement.Query(params...)
	if err != nil {
		return nil, err
	}
	defer rows.Close() //nolint:errcheck // Err reports it
	var values []T
	for rows.Next() {
		var value T
		if err := rows.Scan(into(&value)...); err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, rows.Err()
}

// jsonColumn reads and writes a value as JSON text. A nil pointer is NULL.
type jsonColumn[T any] struct{ value *T }

func asJSON[T any](value *T) jsonColumn[T] { return jsonColumn[T]{value} }

func oneJSON[T any](value *T) args { return args{asJSON(value)} }

func (c jsonColumn[T]) Value() (driver.Value, error) {
	if c.value == nil {
		return nil, nil
	}
	text, err := json.Marshal(c.value)
	return string(text), err
}

func (c jsonColumn[T]) Scan(column any) error {
	switch text := column.(type) {
	case nil:
		return nil
	case string:
		return json.Unmarshal([]byte(text), c.value)
	}
	return fmt.Errorf("a JSON column holds a %T", column)
}
