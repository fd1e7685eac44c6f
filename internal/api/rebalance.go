package api

import (
	"context"
	"net/http"

	"github.com/croft/croft/internal/control"
	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/core/rebalance"
	"github.com/croft/croft/internal/core/team"
	"github.com/croft/croft/internal/core/unit"
)

// Rebalance is the body that plans moves, or with Apply makes them.
type Rebalance struct {
	Queue         string   `json:"queue,omitempty"`
	Drain         []string `json:"drain,omitempty"`
	MakeRoom      []string `json:"make_room,omitempty"`
	OnlyResumable bool     `json:"only_resumable,omitempty"`
	Apply         bool     `json:"apply,omitempty"`
}

// Moves is a plan, or what was done of one.
type Moves struct {
	Moves  []Move  `json:"moves"`
	Opened []Spot  `json:"opened,omitempty"`
	Unmet  []Unmet `json:"unmet,omitempty"`
}

// Move takes one task elsewhere.
type Move struct {
	Workload  string          `json:"workload"`
	From      place.Placement `json:"from"`
	To        place.Placement `json:"to"`
	Reason    string          `json:"reason"`
	Downtime  unit.Duration   `json:"estimated_downtime_seconds"`
	Resumable bool            `json:"resumable"`
}

// Spot is where a waiting job fits after the moves.
type Spot struct {
	Workload  string          `json:"workload"`
	Placement place.Placement `json:"placement"`
}

// Unmet is a part of the goal that no move serves.
type Unmet struct {
	Workload string `json:"workload"`
	Reason   string `json:"reason"`
}

func (r routes) rebalance(req *http.Request, ask Rebalance) (Moves, error) {
	if err := require(callerOf(req), team.Admin); ask.Apply && err != nil {
		return Moves{}, err
	}
	goal := control.Rebalancing{Queue: ask.Queue, Drain: ask.Drain, OnlyResumable: ask.OnlyResumable}
	for _, name := range ask.MakeRoom {
		id, _, err := r.Resolve(callerOf(req), name)
		if err != nil {
			return Moves{}, err
		}
		goal.Room = append(goal.Room, id)
	}
	act := r.Rebalance
	if ask.Apply {
		act = r.Move
	}
	plan, err := act(req.Context(), goal)
	moves := Moves{Moves: []Move{}}
	for _, m := range plan.Moves {
		moves.Moves = append(moves.Moves, Move{m.Name, m.From, m.To, m.Reason, m.Downtime, m.Movable})
	}
	for _, w := range plan.Opened {
		moves.Opened = append(moves.Opened, Spot{w.Name, w.Placement})
	}
	for _, w := range plan.Unmet {
		moves.Unmet = append(moves.Unmet, Unmet{w.Name, w.Reason})
	}
	return moves, err
}

// Rebalance plans or makes moves on the farm.
func (c *Client) Rebalance(ctx context.Context, ask Rebalance) (plan rebalance.Result, err error) {
	moves, err := once[Moves](ctx, c, http.MethodPost, "rebalance", &ask)
	for _, m := range moves.Moves {
		plan.Moves = append(plan.Moves, rebalance.Move{Name: m.Workload, From: m.From, To: m.To, Reason: m.Reason, Downtime: m.Downtime, Movable: m.Resumable})
	}
	for _, w := range moves.Opened {
		plan.Opened = append(plan.Opened, place.Placed{Workload: place.Workload{Name: w.Workload}, Placement: w.Placement})
	}
	for _, w := range moves.Unmet {
		plan.Unmet = append(plan.Unmet, place.Unplaced{Workload: place.Workload{Name: w.Workload}, Reason: w.Reason})
	}
	return plan, err
}
