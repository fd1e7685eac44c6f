package account

import (
	"context"
	"os/exec"
	"os/user"
	"slices"
	"strconv"
	"strings"

	"github.com/croft/croft/internal/core/ledger"
)

var memberships recent[[]string]

// InGroup reports whether an account is in a group, by the user database and not by any process's groups.
// If the database does not answer, it is not.
func InGroup(ctx context.Context, owner ledger.Owner, group string) bool {
	if group == "" {
		return false
	}
	groups, err := memberships.get(owner, func() ([]string, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), directoryTime)
		defer cancel()
		// Names may have spaces. The status is ignored, as it is 1 if any group lacks a name.
		out, _ := exec.CommandContext(ctx, "id", "-Gnz", "--", strconv.Itoa(int(owner))).Output()
		return strings.Split(string(out), "\x00"), ctx.Err()
	})
	return err == nil && slices.Contains(groups, group)
}

// OwnerOf undoes Name, so a number needs no account. Its error for an unknown name is a refusal.
func OwnerOf(ctx context.Context, name string) (ledger.Owner, error) {
	if uid, err := strconv.ParseUint(name, 10, 32); err == nil {
		return ledger.Owner(uid), nil
	}
	if u, err := user.Lookup(name); err == nil {
		uid, err := strconv.Atoi(u.Uid)
		return ledger.Owner(uid), err
	}
	a, err := Find(ctx, name)
	return a.Owner, err
}
