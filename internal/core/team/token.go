package team

import (
	"time"
)

// Token is all that is known of a credential but its secret.
type Token struct {
	ID    string `json:"id"`
	Label string `json:"name,omitempty"`
	Caller
	// Group, if set, is the one that its user must stay in for it to be an admin's.
	Group string `json:"while_in_group,omitempty"`
	// Maker is the account that made it. Parent is the token that was used to, and revoking that revokes this.
	Maker   string    `json:"created_by"`
	Parent  string    `json:"parent,omitempty"`
	Created time.Time `json:"created_at"`
	// Expires is nil for never.
	Expires *time.Time `json:"expires_at"`
	// Used is nil until it is used, and may be an hour behind.
	Used *time.Time `json:"last_used_at"`
}

// Expired reports whether its time was over at a given one.
func (t Token) Expired(at time.Time) bool { return t.Expires != nil && !at.Before(*t.Expires) }
