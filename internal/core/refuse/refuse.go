// Package refuse marks errors that are the input's fault, which the API
// answers with a 4xx status and the command with exit status 2.
package refuse

import (
	"errors"
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// Errorf is fmt.Errorf for input that is refused.
func Errorf(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }

// Wrap marks err, which may be nil, as a refusal.
func Wrap(err error) error {
	if err == nil {
		return nil
	}
	return refusal{err}
}

// Is reports whether err, or an error inside it, is a refusal.
func Is(err error) bool {
	_, ok := errors.AsType[refusal](err)
	return ok
}

// Nearest returns the known name that word is most likely a slip for, or "".
func Nearest(word string, known []string) string {
	const longest = 100 // comparing costs the product of the two lengths
	if word == "" || len(word) > longest {
		return ""
	}
	word = strings.ToLower(word)
	best, bestDistance := "", max(1, (len(word)+1)/3)+1
	for _, name := range known {
		lower := strings.ToLower(name)
		distance := levenshtein.ComputeDistance(word, lower)
		if distance > 2 && len(word) >= 3 && len(lower) >= 3 && (strings.HasPrefix(lower, word) || strings.HasPrefix(word, lower)) {
			distance = 2
		}
		if distance == 2 && swapped(word, lower) {
			distance = 1
		}
		if distance < bestDistance {
			best, bestDistance = name, distance
		}
	}
	return best
}

// swapped reports whether a and b differ only in the order of two neighbouring letters.
func swapped(a, b string) bool {
	if len(a) != len(b) {
		return false
	}
	for i := range len(a) - 1 {
		if a[i] != b[i] {
			return a[i] == b[i+1] && a[i+1] == b[i] && a[i+2:] == b[i+2:]
		}
	}
	return false
}

// Hint ends a message about an unknown name: with the nearest known name if
// there is one, or else with the choices if they are few.
func Hint(word string, known []string) string {
	if near := Nearest(word, known); near != "" {
		return fmt.Sprintf("; did you mean %q?", near)
	}
	if len(known) == 0 || len(known) > 30 {
		return ""
	}
	return "; choose from " + strings.Join(known, ", ")
}
