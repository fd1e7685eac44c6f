package control

import (
	"crypto/rand"

	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/notify"
	"github.com/croft/croft/internal/store"
)

// Noticed holds a value if a notice for a webhook has been committed since it was last received from.
func (c *Controller) Noticed() <-chan struct{} { return c.noticed }

// hideWebhook takes the URL out of the spec, which fleets and listings see.
func (sub *Submission) hideWebhook() error {
	sub.webhook, sub.Spec.Notify = sub.Spec.Notify, sub.Spec.Notify.Masked()
	return notify.Check(sub.webhook)
}

// notice adds a job's news to the commit that makes it true.
func (s *state) notice(j *ledger.Job) {
	for _, event := range j.Announce() {
		var v View
		v.detail(j)
		n := store.Notice{ID: rand.Text(), Event: event, At: s.now, Job: j.Summary, Cost: s.cost(j.ID), Steps: v.Steps, Attachments: v.Attachments}
		if event == ledger.BudgetStop {
			n.Reason = j.Books.News.BudgetStop
		}
		s.changes.Notices = append(s.changes.Notices, n)
	}
}
