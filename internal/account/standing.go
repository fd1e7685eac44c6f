package account

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/croft/croft/internal/core/refuse"
)

// Groups lists, in order, the groups that a login would give an account.
func Groups(ctx context.Context, a Account) ([]int, error) {
	ctx, cancel := context.WithTimeout(ctx, directoryTime)
	defer cancel()
	out, err := exec.CommandContext(ctx, "id", "-G", "--", a.Name).Output()
	if err != nil {
		return nil, fmt.Errorf("listing the groups of %s: %w", a.Name, err)
	}
	var groups []int
	for word := range strings.FieldsSeq(string(out)) {
		gid, err := strconv.Atoi(word)
		if err != nil {
			return nil, fmt.Errorf("listing the groups of %s: %w", a.Name, err)
		}
		groups = append(groups, gid)
	}
	slices.Sort(groups)
	return slices.Compact(groups), nil
}

// Barred refuses an account that has expired or whose password is locked. Only root can tell.
func Barred(ctx context.Context, a Account, now time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, directoryTime)
	defer cancel()
	entry, _ := exec.CommandContext(ctx, "getent", "shadow", "--", a.Name).Output() // a directory's accounts may have none
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("looking up the account %s: %w", a.Name, err)
	}
	if why := barredBy(string(entry), now); why != nil {
		return refuse.Errorf("the account %s %w", a.Name, why)
	}
	return nil
}

// barredBy judges a line of shadow(5). A bare ! is an account that never had a password, and logs in by key.
func barredBy(entry string, now time.Time) error {
	const password, expiry, day = 1, 7, 24 * 60 * 60
	fields := strings.Split(strings.TrimSpace(entry), ":")
	if len(fields) <= expiry {
		return nil
	}
	if days, err := strconv.ParseInt(fields[expiry], 10, 64); err == nil && days >= 0 && days <= now.Unix()/day {
		return errors.New("has expired")
	}
	if hash, locked := strings.CutPrefix(fields[password], "!"); locked && strings.Trim(hash, "!*") != "" {
		return errors.New("is locked")
	}
	return nil
}
