package store

import (
	"time"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/unit"
)

// Notice is an event for a job's webhook, with the job as it then stood. It never changes.
type Notice struct {
	ID    string       `json:"id"`
	Event ledger.Event `json:"event"`
	At    time.Time    `json:"at"`
	// Reason is why a budget stopped a task.
	Reason      string           `json:"reason,omitempty"`
	Job         ledger.Summary   `json:"job"`
	Cost        unit.USD         `json:"cost"`
	Steps       []ledger.Step    `json:"steps,omitempty"`
	Attachments *job.Attachments `json:"attachments,omitempty"`
}

// DeliveryState is where a Delivery stands.
type DeliveryState string

// The states. The last two are final.
const (
	Pending     DeliveryState = "pending"
	Delivered   DeliveryState = "delivered"
	Undelivered DeliveryState = "failed"
)

// Delivery is how the sending of a Notice has gone.
type Delivery struct {
	ID       string        `json:"id"`
	Event    ledger.Event  `json:"event"`
	State    DeliveryState `json:"state"`
	Attempts int           `json:"attempts"`
	// Error is why the last attempt failed, and NextAt when another is due.
	Error  string    `json:"error,omitempty"`
	NextAt time.Time `json:"next_at,omitzero"`
}

// Parcel is a pending Delivery and where it goes. Parcels are numbered in the order they were recorded.
type Parcel struct {
	Delivery
	Number int64
	Job    job.ID
	Owner  ledger.Owner
	URL    job.Webhook
}

func (s *Store) putWebhook(sub Submission) error {
	if sub.Webhook == "" {
		return nil
	}
	return s.exec(`INSERT INTO webhooks (job, url) VALUES (?, ?)`, args{sub.Job.ID, string(sub.Webhook)})
}

func (s *Store) putNotice(n Notice) error {
	return s.exec(`INSERT INTO deliveries (job, owner, url, delivery, notice) SELECT job, ?, url, ?, ? FROM webhooks WHERE job = ?`,
		args{n.Job.Owner, asJSON(&Delivery{ID: n.ID, Event: n.Event, State: Pending}), asJSON(&n), n.Job.ID})
}

// Parcels lists the pending deliveries that come after a number.
func (s *Store) Parcels(after int64) ([]Parcel, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return all(s, `SELECT number, job, owner, url, delivery FROM deliveries WHERE url IS NOT NULL AND number > ? ORDER BY number`, args{after},
		func(p *Parcel) args { return args{&p.Number, &p.Job, &p.Owner, &p.URL, asJSON(&p.Delivery)} })
}

// Notice returns what a pending parcel has to say.
func (s *Store) Notice(p Parcel) (n Notice, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	err = s.row(`SELECT notice FROM deliveries WHERE number = ?`, args{p.Number}, asJSON(&n))
	return n, err
}

// Attempted records a parcel's Delivery as it now stands.
func (s *Store) Attempted(p Parcel) error { return s.Commit(Changes{attempted: []Parcel{p}}) }

func (s *Store) putAttempted(p Parcel) error {
	if p.State == Pending {
		return s.exec(`UPDATE deliveries SET delivery = ? WHERE number = ?`, args{asJSON(&p.Delivery), p.Number})
	}
	if err := s.exec(`UPDATE deliveries SET delivery = ?, url = NULL, notice = NULL WHERE number = ?`, args{asJSON(&p.Delivery), p.Number}); err != nil {
		return err
	}
	return s.dropDeliveries(p.Job)
}

// dropDeliveries forgets the settled deliveries of a job that has been removed. A pending one outlives its job.
func (s *Store) dropDeliveries(id job.ID) error {
	return s.exec(`DELETE FROM deliveries WHERE job = ?1 AND url IS NULL AND NOT EXISTS (SELECT 1 FROM jobs WHERE id = ?1)`, args{id})
}

// Deliveries lists a job's, oldest first.
func (s *Store) Deliveries(id job.ID) ([]Delivery, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return all(s, `SELECT delivery FROM deliveries WHERE job = ? ORDER BY number`, args{id}, func(d *Delivery) args { return args{asJSON(d)} })
}
