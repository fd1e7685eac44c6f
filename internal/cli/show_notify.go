package cli

import (
	"fmt"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/store"
)

// notifyText names a job's webhook, and says how its deliveries went: those that have not arrived, or else the latest.
func notifyText(j api.Job) string {
	parts := []string{string(j.Notify)}
	for i, d := range j.Deliveries {
		switch {
		case d.State == store.Undelivered:
			parts = append(parts, fmt.Sprintf("%s failed after %s: %s", d.Event, unit.Count(d.Attempts, "attempt"), d.Error))
		case d.State == store.Pending && d.Attempts > 0:
			parts = append(parts, fmt.Sprintf("%s is tried again at %s: %s", d.Event, clock(d.NextAt), d.Error))
		case d.State == store.Pending || i == len(j.Deliveries)-1:
			parts = append(parts, fmt.Sprintf("%s %s", d.Event, d.State))
		}
	}
	return joinSaid("; ", parts...)
}
