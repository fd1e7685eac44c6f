package api

import (
	"context"
	"net/http"
	"net/url"
	"strconv"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/measure"
)

// Statistics is a page of a job's points. A job without --repeat has one for each task that succeeded and printed a metric.
type Statistics struct {
	// Repeat is 0 for a job without --repeat.
	Repeat     int             `json:"repeat"`
	Warmup     int             `json:"warmup"`
	Confidence float64         `json:"confidence"`
	Points     []measure.Point `json:"points"`
	More       bool            `json:"more"`
}

// Suggestions are the smaller requests that would have served a job.
type Suggestions struct {
	Suggestions []measure.Suggestion `json:"suggestions"`
}

func (r routes) statistics(req *http.Request) (Statistics, error) {
	p, err := pageOf(req, "from")
	var confidence float64
	if text := req.URL.Query().Get("confidence"); text != "" && err == nil {
		confidence, err = job.ParseConfidence(text)
	}
	if err != nil {
		return Statistics{}, err
	}
	s, err := r.Statistics(req.Context(), jobIn(req), p.from, p.limit, confidence)
	return Statistics{s.Repeat.Times, s.Repeat.Warmup, s.Repeat.Confidence, append([]measure.Point{}, s.Points...), s.More}, err
}

func (r routes) suggestions(req *http.Request) (Suggestions, error) {
	found, err := r.Suggestions(jobIn(req))
	return Suggestions{append([]measure.Suggestion{}, found...)}, err
}

// Statistics summarises up to most of a job's points, at a confidence level where zero is the job's own.
func (c *Client) Statistics(ctx context.Context, name string, most int, confidence float64) (Statistics, error) {
	query := url.Values{}
	if confidence != 0 {
		query.Set("confidence", strconv.FormatFloat(confidence, 'f', -1, 64))
	}
	points := []measure.Point{}
	for {
		query.Set("limit", strconv.Itoa(most-len(points)))
		page, err := get[Statistics](ctx, c, jobPath(name, "/statistics?"+query.Encode()))
		if points = append(points, page.Points...); err != nil || !page.More || len(points) >= most {
			page.Points = points
			return page, err
		}
		query.Set("from", strconv.Itoa(points[len(points)-1].Task+1))
	}
}

// Suggestions returns the smaller requests that would have served a job that succeeded.
func (c *Client) Suggestions(ctx context.Context, name string) ([]measure.Suggestion, error) {
	reply, err := get[Suggestions](ctx, c, jobPath(name, "/suggestions"))
	return reply.Suggestions, err
}
