package control

import (
	"context"
	"slices"
	"time"

	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/core/rebalance"
	"github.com/croft/croft/internal/core/schedule"
)

const movePoll = 20 * time.Millisecond

// Move makes the moves of resumable tasks one at a time, and returns those it
// made. It plans again before each, since the farm goes on changing. If it is
// interrupted, the move under way is completed and no other begins.
func (c *Controller) Move(ctx context.Context, r Rebalancing) (rebalance.Result, error) {
	c.moving.Lock()
	defer c.moving.Unlock()
	r.OnlyResumable = true
	first, err := c.Rebalance(ctx, r)
	if err != nil {
		return first, err
	}
	done := rebalance.Result{Opened: first.Opened, Unmet: first.Unmet}
	for range first.Moves {
		move, evicted, err := c.beginMove(ctx, r, len(first.Opened) > 0)
		if evicted == nil || err != nil {
			return done, err
		}
		if arrived, err := c.awaitArrival(ctx, evicted); !arrived {
			reason := "was stopped but not moved: it has ended, or its new place has gone and it is back in the queue"
			done.Opened, done.Unmet = nil, append(done.Unmet, place.Unplaced{Workload: place.Workload{Name: move.Name}, Reason: reason})
			return done, err
		}
		done.Moves = append(done.Moves, move)
	}
	return done, nil
}

// beginMove starts the first move of a new plan, and returns the allocation that it ends, if there is one.
func (c *Controller) beginMove(ctx context.Context, r Rebalancing, forRoom bool) (move rebalance.Move, evicted *held, err error) {
	if err := c.refresh(ctx, 0); err != nil {
		return move, nil, err
	}
	err = c.do(ctx, func(s *state) error {
		l, err := s.layout(r)
		if err != nil {
			return err
		}
		// Once the room is open, spreading could close it again.
		l.goal.OrSpread = l.goal.OrSpread && !forRoom
		l.idle = l.idle || forRoom && len(l.goal.Room)+len(l.goal.Drain) == 0
		if plan := l.plan(); len(plan.Moves) > 0 {
			move, evicted = plan.Moves[0], l.allocations[plan.Moves[0].Workload]
			to := ledger.Move{Fleet: l.places[move.To.Node].fleet, Placement: move.To, Reason: move.Reason}
			to.Placement.Node = l.places[move.To.Node].worker
			evicted.Evict(to)
			s.touch(evicted.job)
		}
		return nil
	})
	return move, evicted, err
}

// awaitArrival waits for an allocation to end, and reports whether its task started in its new place.
func (c *Controller) awaitArrival(ctx context.Context, evicted *held) (arrived bool, err error) {
	for open := true; open && err == nil; time.Sleep(movePoll) {
		err = c.look(ctx, func(s *state) {
			// A state that was loaded again has another copy of it.
			at := slices.IndexFunc(s.held, func(h *held) bool { return h.ID == evicted.ID })
			if open = at >= 0; open {
				evicted = s.held[at]
			}
			arrived = evicted.arrived
		})
	}
	return arrived, err
}

// destination keeps a moving task's new place for it while it stops.
func destination(from schedule.Holder, to ledger.Move) schedule.Holder {
	h := schedule.Holder{Rank: from.Rank, Person: from.Person, Fleet: to.Fleet, Placement: to.Placement}
	if to.Fleet == from.Fleet && to.Placement.Node == from.Placement.Node {
		h.Placement.CPUs, h.Placement.Memory = 0, 0 // it has those already
	}
	return h
}

// arrive starts a moved task in its new place. If that has gone, the task waits in the queue like any other.
func (s *state) arrive(moved *held) {
	j, f, to := moved.job, s.fleet(moved.Move.Fleet), moved.Move.Placement
	if f == nil || j.Wants(moved.Lane) == 0 || s.shut(f)[""]+s.shut(f)[to.Node] != "" {
		return
	}
	for _, node := range s.nodes(f) {
		if node.Name != to.Node {
			continue
		}
		for _, h := range s.held {
			if s.isOn(h, f, to.Node) {
				node.Take(h.Placement)
			}
		}
		if moved.arrived = stillFree(node, to); moved.arrived {
			s.allocate(j, f, schedule.Start{Rank: rank(j, moved.Lane), Fleet: f.Name, Placement: to})
		}
	}
}

// stillFree reports whether a place that the queue has kept has also been left alone by all else.
func stillFree(node *place.Node, p place.Placement) bool {
	for _, hold := range p.Cards {
		card := node.Card(hold.UUID)
		if card == nil || card.Unavailable != "" || hold.Slice == nil && hold.Share > card.Free() {
			return false
		}
		for _, other := range card.Slices {
			if slices.Contains(card.Busy, other.UUID) && (hold.Slice == nil || hold.Slice.Is(other) || hold.Slice.Overlaps(other) || slices.ContainsFunc(hold.Remove, other.Is)) {
				return false
			}
		}
	}
	return p.CPUs <= node.FreeCPUs() && p.Memory <= node.FreeMemory()
}
