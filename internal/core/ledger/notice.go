package ledger

import "github.com/croft/croft/internal/core/job"

// Event is something that a job's webhook is told.
type Event string

// The events.
const (
	// Ended is the job's end, in any state.
	Ended Event = "job.ended"
	// BudgetStop is the first of its tasks that was stopped, or never started, for want of money.
	BudgetStop Event = "job.budget_stop"
)

// News is what a job's webhook has been told, and has yet to be, since it was submitted or retried.
type News struct {
	// BudgetStop says why the first task was stopped for want of money.
	BudgetStop string `json:"budget_stop,omitempty"`
	ToldBudget bool   `json:"told_budget,omitempty"`
	ToldEnd    bool   `json:"told_end,omitempty"`
}

func (j *Job) noteBudget(cause job.Cause, message string) {
	if news := &j.Books.News; cause == job.OverBudget && j.Spec.Notify != "" && news.BudgetStop == "" {
		news.BudgetStop = message
	}
}

// Announce returns, each once, the events of a settled job that has a webhook.
func (j *Job) Announce() (events []Event) {
	news := &j.Books.News
	if news.BudgetStop != "" && !news.ToldBudget {
		events, news.ToldBudget = append(events, BudgetStop), true
	}
	if j.Spec.Notify != "" && j.State.Final() && !news.ToldEnd {
		events, news.ToldEnd = append(events, Ended), true
	}
	return events
}
