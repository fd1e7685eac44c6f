// Package sleep is a pause that a context can end.
package sleep

import (
	"context"
	"time"
)

// For waits, and returns the cause if the context has ended by then.
func For(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(d):
		}
	}
	return context.Cause(ctx)
}
