// Package team says who a caller is, and what they may do.
package team

import (
	"slices"
	"strings"

	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/refuse"
)

// Role is what a caller is trusted with.
type Role string

// The roles, weakest first.
const (
	// Viewer sees the farm and what everyone may see of jobs, and changes nothing.
	Viewer Role = "viewer"
	// User also runs jobs, and reads and changes their own.
	User Role = "user"
	// Admin also reads and changes everyone's jobs, the farm and the server.
	Admin Role = "admin"
)

var roles = []string{string(Viewer), string(User), string(Admin)}

// ParseRole reads a role, in any letter case. Its error is a refusal.
func ParseRole(text string) (Role, error) {
	word := strings.ToLower(strings.TrimSpace(text))
	if !slices.Contains(roles, word) {
		return "", refuse.Errorf("there is no role %.64q%s", text, refuse.Hint(word, roles))
	}
	return Role(word), nil
}

// AtLeast reports whether a role may do all that another may. An unknown role may do nothing.
func (r Role) AtLeast(other Role) bool {
	rank := slices.Index(roles, string(r))
	return rank >= 0 && rank >= slices.Index(roles, string(other))
}

// Caller is who made a request.
type Caller struct {
	Owner ledger.Owner `json:"uid"`
	Name  string       `json:"user"`
	Role  Role         `json:"role"`
}

// Keeps reports whether the caller may read all of an owner's job, and change it.
func (c Caller) Keeps(owner ledger.Owner) bool {
	return c.Role.AtLeast(Admin) || c.Role.AtLeast(User) && c.Owner == owner
}
