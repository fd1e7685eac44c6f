package deputy

import (
	"cmp"
	"context"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/croft/croft/internal/account"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/refuse"
)

const (
	loginPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	// noGroup is the group of a deputy that tidies up after a deleted account.
	noGroup = 65534
)

// login is who a deputy runs as.
type login struct {
	account.Account
	groups []int
	// barred is why the account may start nothing.
	barred error
}

func lookUp(ctx context.Context, owner ledger.Owner) (l login, err error) {
	if l.Account, err = account.Find(ctx, strconv.Itoa(int(owner))); refuse.Is(err) || err == nil && l.Owner != owner {
		gone := account.Account{Owner: owner, GID: noGroup, Name: account.Name(owner), Home: "/"}
		if gone.Name == strconv.Itoa(int(owner)) {
			return login{Account: gone, barred: refuse.Errorf("user id %d has no account on this machine, so nothing can run as it; ask an administrator for one", owner)}, nil
		}
		return login{Account: gone, barred: refuse.Errorf("the account %s no longer exists on this machine", gone.Name)}, nil
	} else if err != nil {
		return l, err
	}
	if l.barred = account.Barred(ctx, l.Account, time.Now()); l.barred != nil && !refuse.Is(l.barred) {
		return l, l.barred
	}
	l.groups, err = account.Groups(ctx, l.Account)
	return l, err
}

func (l login) same(other login) bool {
	return l.Account == other.Account && slices.Equal(l.groups, other.groups)
}

// environ has none of the server's variables.
func (l login) environ() []string {
	return []string{"HOME=" + l.Home, "USER=" + l.Name, "LOGNAME=" + l.Name, "SHELL=" + cmp.Or(l.Shell, "/bin/sh"), "PATH=" + searchPath()}
}

// searchPath is a login's, and wherever else the server finds the tools with which runners watch their cards.
func searchPath() string {
	dirs := filepath.SplitList(loginPath)
	for _, tool := range []string{"nvidia-smi", "amd-smi", "rocm-smi"} {
		if path, err := exec.LookPath(tool); err == nil && !slices.Contains(dirs, filepath.Dir(path)) {
			dirs = slices.Insert(dirs, 0, filepath.Dir(path))
		}
	}
	return strings.Join(dirs, ":")
}
