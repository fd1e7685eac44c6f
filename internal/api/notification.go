package api

import (
	"time"

	"github.com/croft/croft/internal/control"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/notify"
	"github.com/croft/croft/internal/store"
)

// Delivery is how the telling of one event to a job's webhook has gone.
type Delivery = store.Delivery

// Notification is the body that a webhook is sent.
type Notification struct {
	Event ledger.Event `json:"event"`
	// DeliveryID is the same in each attempt.
	DeliveryID string    `json:"delivery_id"`
	At         time.Time `json:"at"`
	// Reason is why a budget stopped a task.
	Reason string `json:"reason,omitempty"`
	Job    Job    `json:"job"`
	// Slack shows Text. Discord shows Content, and pings only AllowedMentions.
	Text            string `json:"text"`
	Content         string `json:"content"`
	AllowedMentions struct {
		Parse [0]string `json:"parse"`
	} `json:"allowed_mentions"`
}

// NotificationOf returns the body for a notice.
func NotificationOf(n store.Notice) Notification {
	text := notify.Text(n)
	view := control.View{Summary: n.Job, Percent: n.Job.Progress(), Cost: n.Cost, Steps: n.Steps, Attachments: n.Attachments}
	return Notification{Event: n.Event, DeliveryID: n.ID, At: n.At, Reason: n.Reason, Job: jobOf(view), Text: text, Content: text}
}
