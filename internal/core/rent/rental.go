package rent

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/price"
	"github.com/croft/croft/internal/core/unit"
)

// Rental is the record of one order, from before it is sent until its machine is known to have gone.
//
// Its sponsors pay for it. Each has money reserved until its Held, and no deadline that the
// machine may have is later than the latest of those.
type Rental struct {
	Name string `json:"name"`
	// Fleet is as it was at the order, so that the machine can be ended when the fleet has left the farm.
	Fleet farm.Fleet `json:"fleet"`
	Kind  Kind       `json:"kind"`
	// Container, Unattended, Step, Startup and Settling are its provider's terms.
	Container  bool          `json:"container,omitempty"`
	Unattended bool          `json:"unattended,omitempty"`
	Step       time.Duration `json:"step"`
	Startup    time.Duration `json:"startup"`
	Settling   time.Duration `json:"settling"`
	Image      string        `json:"image,omitempty"`
	// Hourly is as it was quoted, until the provider says what it bills and Priced is set.
	Hourly unit.USD `json:"usd_per_hour"`
	Priced bool     `json:"priced,omitempty"`
	// Earlier is what it cost in the time before its price last changed, which was for EarlierTime.
	Earlier     unit.USD      `json:"earlier_usd,omitempty"`
	EarlierTime time.Duration `json:"earlier_time,omitempty"`

	// Ordered is when it is billed from, and Sent the latest that the order can have left.
	Ordered time.Time `json:"ordered"`
	Sent    time.Time `json:"sent"`
	ID      string    `json:"id,omitempty"`
	Login   string    `json:"login,omitempty"`
	// Spare is set only for a machine that was slow to answer at its Login, or has no other.
	Spare string `json:"spare_login,omitempty"`
	// Key is the fingerprint of the account's key under which it was ordered, or last listed.
	Key string `json:"key_fingerprint,omitempty"`
	// Listed is set once a list has had it, Reached once it has answered, and Used once it has had a task.
	Listed  bool `json:"listed,omitempty"`
	Reached bool `json:"reached,omitempty"`
	Used    bool `json:"used,omitempty"`
	// Deadline is the earliest at which it may end itself. Unsure is set while it may have a later one.
	Deadline time.Time `json:"deadline"`
	Unsure   bool      `json:"unsure,omitempty"`
	// Seen is when it was last listed, and Overdue the same if that was after all that was reserved.
	Seen      time.Time `json:"seen,omitzero"`
	Overdue   time.Time `json:"overdue,omitzero"`
	IdleSince time.Time `json:"idle_since,omitzero"`
	// Closing is why it is being destroyed, and Ended when that was confirmed.
	Closing *Gone     `json:"closing,omitempty"`
	Ended   time.Time `json:"ended,omitzero"`

	// Tenant is the one owner whose tasks it runs, and is nil while it has been kept for none.
	Tenant   *ledger.Owner `json:"tenant,omitempty"`
	Sponsors []*Sponsor    `json:"sponsors"`
	// Charges are what it had cost by Settled. Of that, Metered was for time and the rest for traffic.
	Charges []Charge  `json:"charges,omitempty"`
	Settled time.Time `json:"settled"`
	Metered unit.USD  `json:"metered_usd"`

	// Changed is set when it differs from its record in more than the passing of time.
	Changed bool `json:"-"`
	// Occupied says that it has tasks, as of the last Seat.
	Occupied bool `json:"-"`
	// vacating says, as of the same, that its tenant must leave it to make room for a colleague's machine.
	vacating bool
}

// Kind is the machine that was ordered.
type Kind struct {
	InstanceType string     `json:"instance_type"`
	Tier         string     `json:"tier,omitempty"`
	Region       string     `json:"region,omitempty"`
	Spot         bool       `json:"spot,omitempty"`
	Card         gpu.Card   `json:"card"`
	Count        int        `json:"count"`
	Share        int        `json:"share_milli,omitempty"`
	CPUs         unit.CPUs  `json:"cpus,omitempty"`
	Memory       unit.Bytes `json:"memory_bytes,omitempty"`
	Disk         unit.Bytes `json:"disk_bytes,omitempty"`
	CUDA         gpu.CUDA   `json:"cuda,omitempty"`
	PerGiBIn     unit.USD   `json:"usd_per_gib_in,omitempty"`
	PerGiBOut    unit.USD   `json:"usd_per_gib_out,omitempty"`
}

func (k Kind) String() string {
	text := fmt.Sprintf("%d × %s", k.Count, k.Card.Model)
	if k.Spot {
		text += " (spot)"
	}
	if k.Region != "" {
		text += " in " + k.Region
	}
	return text
}

// Sponsor is a job that pays for a machine, or with no job a queue that keeps one ready.
type Sponsor struct {
	Job   job.ID `json:"job,omitempty"`
	Queue string `json:"queue"`
	Whose
	// Until is how long it wants the machine, as far as it can afford that. Held
	// is no earlier, and comes down to it once the machine has accepted its deadline.
	Until time.Time `json:"until"`
	Held  time.Time `json:"held"`
	// Active says that it has tasks there, or is about to, and Margin is how long those take to stop.
	Active bool          `json:"-"`
	Margin time.Duration `json:"-"`
	// Yielding says that it must start no further task there.
	Yielding bool `json:"-"`
	// Limit names the budget that keeps Until short, if one does.
	Limit string `json:"-"`
}

// Whose is what the accounts keep of a job that pays, since they outlive it. It means nothing with no job.
type Whose struct {
	Owner   ledger.Owner `json:"owner,omitempty"`
	JobName string       `json:"job_name,omitempty"`
}

// Spent reports whether its tasks must stop.
func (s *Sponsor) Spent(now time.Time) bool { return !now.Before(s.Until.Add(-s.Margin)) }

// Charge is what one sponsor spent on a machine in one day of UTC.
type Charge struct {
	Job   job.ID    `json:"job,omitempty"`
	Queue string    `json:"queue"`
	Day   time.Time `json:"day"`
	USD   unit.USD  `json:"usd"`
	Whose
	// From and To bound the time that it was for.
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`
}

// NewRental drafts the record of an order. It has no sponsor until Books.Order.
func NewRental(name string, m Market, q Quote, asked price.Query, image string, now time.Time) *Rental {
	r := &Rental{
		Name: name, Fleet: m.Fleet, Container: m.Terms.Container, Step: m.Terms.Step, Startup: m.Terms.Startup, Settling: m.Terms.Settling,
		Unattended: m.Terms.Unattended != "", Hourly: q.Hourly, Ordered: now, Settled: now,
		Kind: Kind{
			InstanceType: q.InstanceType, Tier: q.Tier, Region: q.Region, Spot: q.Spot, Card: *q.GPU, Count: q.Count, Share: q.Share, CPUs: q.CPUs,
			Memory: q.Memory, Disk: cmp.Or(q.Disk, asked.Disk), CUDA: max(q.CUDA, asked.CUDA), PerGiBIn: q.PerGiBIn, PerGiBOut: q.PerGiBOut,
		},
	}
	if r.Container {
		r.Image = image
	}
	return r
}

// Quote is the machine as it was sold.
func (r *Rental) Quote() Quote {
	k := &r.Kind
	machine := &price.Machine{
		Provider: r.Fleet.Backend, InstanceType: k.InstanceType, Tier: k.Tier, GPU: &k.Card, Count: k.Count, Share: k.Share, CPUs: k.CPUs, Memory: k.Memory, Disk: k.Disk, CUDA: k.CUDA,
	}
	offer := price.Offer{Machine: machine, Origin: &price.Origin{}, Region: k.Region, Hourly: r.Hourly, Priced: true, Spot: k.Spot}
	return Quote{Offer: offer, PerGiBIn: k.PerGiBIn, PerGiBOut: k.PerGiBOut}
}

// Worker describes it to its backend.
func (r *Rental) Worker() Worker {
	w := Worker{Name: r.Name, Fleet: r.Fleet.Name, Login: r.Login, Spare: r.Spare, Container: r.Container, Image: r.Image, Tenant: r.Tenant, Deadline: r.Deadline, Idle: r.Fleet.Rental.IdleTime()}
	if !r.Ended.IsZero() {
		w.Gone = r.Closing
	}
	return w
}

// Close has it destroyed. The first reason stands.
func (r *Rental) Close(cause job.Cause, why string) {
	if r.Closing == nil {
		r.Closing, r.Changed = &Gone{cause, why}, true
	}
}

// Goal is the deadline that it should have.
func (r *Rental) Goal() time.Time {
	return slices.MaxFunc(r.Sponsors, func(a, b *Sponsor) int { return a.Until.Compare(b.Until) }).Until
}

// Held is when all that is reserved for it runs out, but for its teardown.
func (r *Rental) Held() time.Time {
	return slices.MaxFunc(r.Sponsors, func(a, b *Sponsor) int { return a.Held.Compare(b.Held) }).Held
}

// Tell notes that the machine is about to be sent its Goal, which may or may not arrive.
func (r *Rental) Tell() time.Time {
	r.Deadline, r.Changed, r.Unsure = earlier(r.Deadline, r.Goal()), r.Changed || !r.Unsure || r.Goal().Before(r.Deadline), true
	return r.Goal()
}

// Told notes that the machine has accepted a deadline.
func (r *Rental) Told(deadline time.Time) { r.Deadline, r.Unsure, r.Changed = deadline, false, true }

// Agreed reports whether the machine is known to have its Goal.
func (r *Rental) Agreed() bool { return !r.Unsure && r.Deadline.Equal(r.Goal()) }

// release gives back what is held beyond the sponsors' wishes, once the machine cannot outlast those.
func (r *Rental) release(now time.Time) {
	if !r.Agreed() {
		return
	}
	for _, s := range r.Sponsors {
		s.Held, r.Changed = s.Until, r.Changed || !s.Held.Equal(s.Until)
	}
	before := len(r.Sponsors)
	r.Sponsors = slices.DeleteFunc(r.Sponsors, func(s *Sponsor) bool { return !s.Active && !s.Held.After(now) && s.Held.Before(r.Deadline) })
	r.Changed = r.Changed || len(r.Sponsors) < before
}

// Sponsor finds that of a job in a queue, or returns nil.
func (r *Rental) Sponsor(id job.ID, queue string) *Sponsor {
	if at := slices.IndexFunc(r.Sponsors, func(s *Sponsor) bool { return s.Job == id && s.Queue == queue }); at >= 0 {
		return r.Sponsors[at]
	}
	return nil
}

// Wanted reports whether any job has tasks on it, or is about to.
func (r *Rental) Wanted() bool {
	return r.Occupied || slices.ContainsFunc(r.Sponsors, func(s *Sponsor) bool { return s.Active && s.Job != 0 })
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
