package server

import (
	"github.com/croft/croft/internal/backup"
	"github.com/croft/croft/internal/depot"
	"github.com/croft/croft/internal/deputy"
)

// errands are what a deputy does for its owner, besides being their backends.
func errands() []deputy.Errand {
	return []deputy.Errand{
		freeFiles,
		rentedLine,
		postWebhook,
		depot.Find, depot.Reserve, depot.Settle, depot.Release, depot.Exchange,
		backup.Pack,
	}
}
