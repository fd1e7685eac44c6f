package api

import (
	"context"
	"fmt"
	"net/http"

	"golang.org/x/sys/unix"

	"github.com/croft/croft/internal/core/team"
	"github.com/croft/croft/internal/core/unit"
)

// mostKept bounds the twentieth of the disk that is kept from users, so that jobs can still end, be cancelled and be removed.
const mostKept = 256 * unit.MiB

// mayStore refuses to add to the database for an account that can run nothing, or for a user while its disk is nearly full.
func (r routes) mayStore(ctx context.Context, caller team.Caller) error {
	if !r.Deputies.ActsForOthers() || r.Deputies.IsOwn(caller.Owner) {
		return nil
	}
	if err := r.Deputies.Barred(ctx, caller.Owner); err != nil || caller.Role.AtLeast(team.Admin) {
		return err
	}
	var disk unix.Statfs_t
	if err := unix.Statfs(r.Self.Home, &disk); err != nil {
		return fmt.Errorf("measuring the server's disk: %w", err)
	}
	block := unit.Bytes(disk.Bsize)
	if free := unit.Bytes(disk.Bavail) * block; free < min(mostKept, unit.Bytes(disk.Blocks)*block/20) {
		return failure(http.StatusInsufficientStorage, "the server's disk is nearly full, with %s free; `croft rm` old jobs, or ask an administrator to make room", free)
	}
	return nil
}
