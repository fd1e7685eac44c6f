package schedule

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/place"
)

const alice, bob, carol ledger.Owner = 1, 2, 3

// owned is a job of someone's.
type owned struct {
	who ledger.Owner
	ask
}

// team is a farm of several people, who have used some hours. With slots it is an engine.
type team struct {
	cards, slots     int
	running, waiting []owned
	used             map[ledger.Owner]float64
	caps             map[ledger.Owner]int
	pooled           bool
}

func (t team) person(who ledger.Owner) Person {
	p := Person{Account: Account{who, "q"}, Pooled: t.pooled}
	if most, capped := t.caps[who]; capped {
		p.MaxGPUs = &most
	}
	return p
}

func (t team) waiter(id int, o owned) Waiter {
	return Waiter{Rank: Rank{Priority: o.priority, Job: job.ID(id)}, Person: t.person(o.who), Request: o.request(), Fleets: []string{"f"}, Bound: o.limit, Want: 1 + o.more}
}

func (t team) snapshot() Snapshot {
	node := farm{cpus: 8, cards: t.cards}.node()
	s := Snapshot{Now: now, Fleets: []Fleet{{Name: "f", Slots: t.slots}}, Queue: &Queue{}}
	if t.slots == 0 {
		s.Fleets[0].Nodes = []*place.Node{node.Clone()}
	}
	s.People = People{Used: map[Party]float64{}, Name: func(o ledger.Owner) string { return []string{"", "alice", "bob", "carol"}[o] }}
	for who, hours := range t.used {
		s.People.Used[t.person(who).Party()] += hours
	}
	for i, o := range t.running {
		w := t.waiter(i+1, o)
		h := Holder{ID: int64(i + 1), Rank: w.Rank, Person: w.Person, Fleet: "f", Renewable: o.more > 0, Dear: t.slots > 0}
		if t.slots == 0 {
			h.Placement, _ = place.Best([]*place.Node{node}, w.Request)
			node.Take(h.Placement)
		}
		h.GPUs, h.Weight = w.Holds(h.Placement)
		s.Holders = append(s.Holders, h)
	}
	for i, o := range t.waiting {
		s.Queue.Put(t.waiter(101+i, o))
	}
	return s
}

type (
	hours = map[ledger.Owner]float64
	caps  = map[ledger.Owner]int
)

func TestScenariosOfSeveralPeople(t *testing.T) {
	one, sweep, urgent, pair := ask{cards: 1}, ask{cards: 1, more: 9}, ask{cards: 1, priority: 9}, ask{cards: 2}
	for name, c := range map[string]struct {
		team team
		want string
	}{
		"less use goes first":                 {team{cards: 1, waiting: []owned{{alice, one}, {bob, one}}, used: hours{alice: 1}}, "102"},
		"whatever the priority":               {team{cards: 1, waiting: []owned{{alice, urgent}, {bob, one}}, used: hours{alice: 1}}, "102"},
		"nor does that settle a tie":          {team{cards: 1, waiting: []owned{{bob, one}, {alice, urgent}}}, "101"},
		"but it orders one's own jobs":        {team{cards: 1, waiting: []owned{{alice, one}, {bob, one}, {bob, urgent}}, used: hours{alice: 1}}, "103"},
		"and everyone's, with fair share off": {team{cards: 1, waiting: []owned{{bob, one}, {alice, urgent}}, used: hours{alice: 1}, pooled: true}, "102"},
		"cards free at once are shared out":   {team{cards: 4, waiting: []owned{{alice, sweep}, {bob, sweep}}}, "101 102 101 102"},
		"and so are CPUs":                     {team{waiting: []owned{{alice, ask{cpus: 2, more: 9}}, {bob, ask{cpus: 2, more: 9}}}}, "101 102 101 102"},
		"a sweep yields to a colleague":       {team{cards: 1, running: []owned{{alice, sweep}}, waiting: []owned{{bob, one}}, used: hours{alice: 0.001}}, "yield:1"},
		"not for a lead of a few seconds":     {team{cards: 1, running: []owned{{alice, sweep}}, waiting: []owned{{bob, one}}, used: hours{alice: 5.001, bob: 5}}, ""},
		"nor to the priority of one behind":   {team{cards: 1, running: []owned{{alice, sweep}}, waiting: []owned{{bob, urgent}}, used: hours{bob: 1}}, ""},
		"a better person keeps a reservation": {team{cards: 2, running: []owned{{carol, one}}, waiting: []owned{{alice, one}, {bob, pair}}, used: hours{alice: 1}}, ""},
		"a full engine gives one slot up":     {team{slots: 2, running: []owned{{alice, sweep}, {alice, sweep}}, waiting: []owned{{bob, one}}}, "yield:2"},
		"but not for a priority":              {team{slots: 1, running: []owned{{alice, sweep}}, waiting: []owned{{bob, urgent}}, used: hours{bob: 1}}, ""},
		"a sweep stops at its cap":            {team{cards: 4, waiting: []owned{{alice, sweep}}, caps: caps{alice: 2}}, "101 101"},
		"on an engine too":                    {team{slots: 4, waiting: []owned{{alice, sweep}}, caps: caps{alice: 2}}, "101 101"},
		"shares count as their part":          {team{cards: 4, waiting: []owned{{alice, ask{share: 10, more: 9}}}, caps: caps{alice: 1}}, "101 101 101 101"},
		"CPU work is not capped":              {team{cards: 1, waiting: []owned{{alice, one}, {alice, ask{}}}, caps: caps{alice: 0}}, "102"},
		"a capped job reserves nothing":       {team{cards: 2, running: []owned{{alice, one}}, waiting: []owned{{alice, pair}, {bob, one}}, used: hours{bob: 9}, caps: caps{alice: 2}}, "102"},
		"but is next for its owner's room":    {team{cards: 4, running: []owned{{alice, one}}, waiting: []owned{{alice, pair}, {alice, one}}, caps: caps{alice: 2}}, ""},
		"unless it can never have that":       {team{cards: 4, waiting: []owned{{alice, pair}, {alice, one}}, caps: caps{alice: 1}}, "102"},
		"one's own sweep makes that room":     {team{cards: 4, running: []owned{{alice, sweep}}, waiting: []owned{{alice, urgent}}, caps: caps{alice: 1}}, "yield:1"},
		"a sweep shrinks to a lowered cap":    {team{cards: 4, running: []owned{{alice, sweep}, {alice, sweep}}, caps: caps{alice: 1}}, "yield:2"},
	} {
		if got := summary(Decide(c.team.snapshot())); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestReasonsOfFairShareAndCaps(t *testing.T) {
	one := ask{cards: 1}
	explainer := Explain(team{
		cards: 2, running: []owned{{alice, one}, {carol, one}}, waiting: []owned{{alice, one}, {bob, one}, {carol, one}}, used: hours{alice: 12.5, bob: 0.1}, caps: caps{carol: 1},
	}.snapshot())
	const order = "; fair share puts bob (6m of recent GPU time) before alice (12.5h of recent GPU time, holding 1 GPU)"
	for id, want := range map[job.ID]string{
		101: "needs 1 GPU, 0 of 2 free; 1 job ahead" + order,
		102: "needs 1 GPU, 0 of 2 free" + order,
		103: "needs 1 GPU, and carol holds 1 GPU of a cap of 1 GPU in queue q",
	} {
		if got, _ := explainer.Why(Rank{Job: id}); got.Message != want || got.Reservation != (id == 102) || (got.Kind == Cap) != (id == 103) {
			t.Errorf("job %s: got %+v, want %q", id, got, want)
		}
	}
}

func TestRecentUseHalvesAndAddsUpInAnyOrder(t *testing.T) {
	use := func(from, to time.Duration) ledger.Use {
		return ledger.Use{From: now.Add(from), To: now.Add(to), Cards: 2}
	}
	whole := Recent{}.With(use(0, time.Hour), time.Hour)
	if want := 1 / math.Ln2; math.Abs(whole.Hours-want) > 1e-9 || math.Abs(whole.On(now.Add(3*time.Hour), time.Hour)-want/4) > 1e-9 {
		t.Errorf("two cards for one half-life count as %v", whole)
	}
	pieces := Recent{}.With(use(time.Minute, time.Hour), time.Hour).With(use(0, time.Minute), time.Hour)
	if math.Abs(pieces.Hours-whole.Hours) > 1e-9 || !pieces.At.Equal(whole.At) {
		t.Errorf("in pieces it is %v, and whole %v", pieces, whole)
	}
}

// chore is a job of a simulated team, and lent one of its allocations.
type chore struct {
	owned
	id, pending, done int
	each              time.Duration
}

type lent struct {
	Holder
	chore       *chore
	since, ends time.Time
}

// lab plays the loop: an allocation goes on to its job's next task unless it has been told to yield.
type lab struct {
	team
	now    time.Time
	chores []*chore
	held   []*lent
	recent map[ledger.Owner]Recent
	opened int
	// peak is the most cards that each has held at once.
	gpuTime, peak hours
}

const labHalfLife = time.Hour

func (l *lab) submit(o owned, tasks int, each time.Duration) *chore {
	if l.recent == nil {
		l.now, l.recent, l.gpuTime, l.peak = now, map[ledger.Owner]Recent{}, hours{}, hours{}
	}
	l.chores = append(l.chores, &chore{owned: o, id: len(l.chores) + 1, pending: tasks, each: each})
	return l.chores[len(l.chores)-1]
}

func (l *lab) use(a *lent) ledger.Use {
	return ledger.Use{From: a.since, To: l.now, Cards: a.GPUs, CPUs: a.Placement.CPUs}
}

func (l *lab) decide() Plan {
	s := l.snapshot()
	s.Now = l.now
	for who, recent := range l.recent {
		s.People.Used[Party{Owner: who}] += recent.On(l.now, labHalfLife)
	}
	for _, a := range l.held {
		a.Renewable = a.chore.pending > 0
		s.Holders = append(s.Holders, a.Holder)
		s.People.Used[a.Party()] += Recent{}.With(l.use(a), labHalfLife).Hours
	}
	for _, c := range l.chores {
		w := l.waiter(c.id, c.owned)
		w.Want = min(c.pending, 16)
		s.Queue.Put(w)
	}
	return Decide(s)
}

// step starts what can start, and goes on to the end of the next task.
func (l *lab) step() {
	for _, start := range l.decide().Starts {
		c := l.chores[start.Job-1]
		w := l.waiter(c.id, c.owned)
		l.opened, c.pending = l.opened+1, c.pending-1
		a := &lent{Holder{ID: int64(l.opened), Rank: w.Rank, Person: w.Person, Fleet: "f", Placement: start.Placement}, c, l.now, l.now.Add(c.each)}
		a.GPUs, a.Weight = w.Holds(start.Placement)
		l.held = append(l.held, a)
	}
	held := hours{}
	for _, a := range l.held {
		for _, hold := range a.Placement.Cards {
			if held[a.Owner] += float64(hold.Share) / float64(hold.Usable); hold.Share == 0 {
				held[a.Owner]++
			}
		}
	}
	for who, cards := range held {
		l.peak[who] = max(l.peak[who], cards)
	}
	if len(l.held) == 0 {
		return
	}
	a := slices.MinFunc(l.held, func(a, b *lent) int { return a.ends.Compare(b.ends) })
	l.now, a.chore.done = a.ends, a.chore.done+1
	if l.gpuTime[a.Owner] += a.GPUs * a.chore.each.Hours(); a.chore.pending > 0 && !slices.Contains(l.decide().Yield, a.ID) {
		a.chore.pending, a.ends = a.chore.pending-1, l.now.Add(a.chore.each)
		return
	}
	l.recent[a.Owner] = l.recent[a.Owner].With(l.use(a), labHalfLife)
	l.held = slices.DeleteFunc(l.held, func(other *lent) bool { return other == a })
}

const endless = math.MaxInt32

func TestTwoSweepsShareACardWithoutThrashing(t *testing.T) {
	for _, cards := range []int{1, 3} {
		l := &lab{team: team{cards: cards}}
		l.submit(owned{alice, ask{cards: 1, priority: 9}}, endless, 5*time.Second)
		l.submit(owned{bob, ask{cards: 1}}, endless, 2*time.Second)
		for l.now.Sub(now) < time.Hour {
			l.step()
		}
		// A swap every other turn is 30 an hour, and the first turns are shorter.
		if share := l.gpuTime[alice] / float64(cards); math.Abs(share-0.5) > 0.03 || l.gpuTime[alice]+l.gpuTime[bob] < 0.99*float64(cards) || l.opened > 70 {
			t.Errorf("on %d cards they had %v hours, in %d allocations", cards, l.gpuTime, l.opened)
		}
	}
}

func TestNobodyPassesACapOrStarvesBehindEndlessSweeps(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := &lab{team: team{cards: rapid.SampledFrom([]int{1, 2, 4, -2}).Draw(t, "cards"), caps: caps{}}}
		draw := func(who ledger.Owner, tasks int) *chore {
			most := max(1, l.cards) // a card that is cut is not given whole with another
			if limit, capped := l.caps[who]; capped {
				most = min(most, limit)
			}
			a := ask{priority: rapid.IntRange(0, 2).Draw(t, "priority"), cpus: rapid.IntRange(1, 4).Draw(t, "cpus")}
			switch rapid.IntRange(0, 3).Draw(t, "kind") {
			case 0:
			case 1:
				a.share = rapid.SampledFrom([]int{4, 9, 19}).Draw(t, "share")
			default:
				a.cards = rapid.IntRange(1, most).Draw(t, "cards")
			}
			return l.submit(owned{who, a}, tasks, time.Duration(rapid.IntRange(10, 60).Draw(t, "minutes"))*time.Minute)
		}
		for _, who := range []ledger.Owner{alice, bob, carol} {
			if most := rapid.IntRange(0, 3).Draw(t, "cap"); most > 0 {
				l.caps[who] = most
			}
		}
		draw(alice, endless)
		draw(bob, endless)
		for range rapid.IntRange(0, 10).Draw(t, "head start") {
			l.step()
		}
		var carols []*chore
		for range rapid.IntRange(1, 3).Draw(t, "jobs") {
			carols = append(carols, draw(carol, rapid.IntRange(1, 2).Draw(t, "tasks")))
		}
		for slices.ContainsFunc(carols, func(c *chore) bool { return c.pending > 0 }) {
			if l.step(); l.now.Sub(now) > 48*time.Hour || len(l.held) == 0 && len(l.decide().Starts) == 0 {
				t.Fatalf("carol's jobs have not all started by %s", l.now)
			}
			for who, most := range l.caps {
				if l.peak[who] > float64(most)+1e-3 {
					t.Fatalf("user %d holds %v cards of %d", who, l.peak[who], most)
				}
			}
		}
	})
}

func TestOneOwnersUseChangesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawFarm(t, true).snapshot()
		want := summary(Decide(s))
		s.People.Used = map[Party]float64{{}: 100, {Owner: bob}: 1}
		if plan := Decide(s); summary(plan) != want || plan.Contested {
			t.Fatalf("got %+v, want %q", plan, want)
		}
		if reason, _ := Explain(s).Why(Rank{Job: 102}); strings.Contains(reason.Message, "fair") {
			t.Fatal(reason.Message)
		}
	})
}

func crowd(people, jobs int) Snapshot {
	t := team{cards: 4, running: slices.Repeat([]owned{{alice, ask{cards: 1, more: 1}}}, 4), used: hours{alice: 1}, caps: caps{bob: 2}}
	for i := range jobs {
		t.waiting = append(t.waiting, owned{ledger.Owner(1 + i%people), ask{cards: 1}})
	}
	return t.snapshot()
}

func TestCostDoesNotGrowWithEachPersonsQueue(t *testing.T) {
	allocations := func(jobs int) float64 {
		s := crowd(10, jobs)
		return testing.AllocsPerRun(5, func() { Decide(s) })
	}
	if few, many := allocations(20), allocations(20_000); many > few {
		t.Errorf("a decision allocates %v times with 20 jobs queued and %v times with 20,000", few, many)
	}
}

func BenchmarkDecide(b *testing.B) {
	for name, size := range map[string][2]int{"1 person, 100 jobs": {1, 100}, "20 people, 100 jobs": {20, 100}, "20 people, 100,000 jobs": {20, 100_000}} {
		b.Run(name, func(b *testing.B) {
			s := crowd(size[0], size[1])
			for b.Loop() {
				Decide(s)
			}
		})
	}
}
