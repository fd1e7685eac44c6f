package schedule

import (
	"math"
	"time"

	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/unit"
)

// cpusPerCard is how many CPUs of a task with no GPU weigh as much as a card.
const cpusPerCard = 16

// Weight is what holding something counts for in fair share, in cards.
func Weight(cards float64, cpus unit.CPUs) float64 {
	if cards > 0 {
		return cards
	}
	return float64(cpus) / float64(cpusPerCard*unit.CPU)
}

// Recent is use in which each moment counts half as much for every half-life that has passed since.
type Recent struct {
	// Hours are of a card, as they counted At.
	Hours float64
	At    time.Time
}

// On returns what it counts for at a time. A clock that was set back does not make it grow.
func (r Recent) On(now time.Time, halfLife time.Duration) float64 {
	return r.Hours * math.Exp2(-max(0, now.Sub(r.At).Hours())/halfLife.Hours())
}

// With adds a use, which may be older than those that it has.
func (r Recent) With(u ledger.Use, halfLife time.Duration) Recent {
	life := halfLife.Hours() / math.Ln2
	more := Recent{Weight(u.Cards, u.CPUs) * life * -math.Expm1(-u.To.Sub(u.From).Hours()/life), u.To}
	at := u.To
	if r.At.After(at) {
		at = r.At
	}
	return Recent{r.On(at, halfLife) + more.On(at, halfLife), at}
}
