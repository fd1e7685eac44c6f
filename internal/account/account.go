// Package account looks up this machine's user accounts.
package account

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"os/user"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/refuse"
)

// directoryTime is how long LDAP or the like may take to answer.
const directoryTime = 10 * time.Second

// noSuchKey is getent's status for that. Any other failure says nothing of an account.
const noSuchKey = 2

// Account is an entry of the user database.
type Account struct {
	Owner       ledger.Owner
	GID         int
	Name        string
	Home, Shell string
}

// Find looks an account up by its name or number. The error for one that does not exist is a refusal.
func Find(ctx context.Context, key string) (Account, error) {
	ctx, cancel := context.WithTimeout(ctx, directoryTime)
	defer cancel()
	// A static binary reads only /etc/passwd, and getent asks directories too.
	out, err := exec.CommandContext(ctx, "getent", "passwd", "--", key).Output()
	if ctx.Err() != nil {
		return Account{}, fmt.Errorf("looking up the account %.64q: %w", key, ctx.Err())
	}
	if errors.Is(err, exec.ErrNotFound) {
		out = fromFile(key)
	} else if exit, ok := errors.AsType[*exec.ExitError](err); err != nil && (!ok || exit.ExitCode() != noSuchKey) && !strings.Contains(key, "\x00") {
		return Account{}, fmt.Errorf("looking up the account %.64q: %w", key, err)
	}
	if fields := strings.Split(strings.TrimSpace(string(out)), ":"); len(fields) == 7 {
		uid, uidErr := strconv.Atoi(fields[2])
		gid, gidErr := strconv.Atoi(fields[3])
		return Account{ledger.Owner(uid), gid, fields[0], fields[5], fields[6]}, errors.Join(uidErr, gidErr)
	}
	return Account{}, refuse.Errorf("this machine has no account %.64q", key)
}

func fromFile(key string) []byte {
	u, err := user.Lookup(key)
	if err != nil {
		if u, err = user.LookupId(key); err != nil {
			return nil
		}
	}
	return fmt.Appendf(nil, "%s:x:%s:%s::%s:/bin/sh", u.Username, u.Uid, u.Gid, u.HomeDir)
}

var names sync.Map

// Name is an owner's name for showing, or its number if it has none. Only the first call for an owner may take time.
func Name(owner ledger.Owner) string {
	if name, ok := names.Load(owner); ok {
		return name.(string)
	}
	name := strconv.Itoa(int(owner))
	if u, err := user.LookupId(name); err == nil {
		name = u.Username
	} else if a, err := Find(context.Background(), name); err == nil {
		name = a.Name
	}
	names.Store(owner, name)
	return name
}
