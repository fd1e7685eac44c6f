// Package terminal is the conversation between `croft shell` and the runner of
// its task. Input and output are numbered, so any call is safe to repeat, and
// nothing in between has to remember anything. None of it is stored.
package terminal

import (
	"time"

	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
)

const (
	// LargestInput is the most input in one Ask.
	LargestInput = 64 << 10
	// LongestWait is the longest that a runner keeps an Ask waiting.
	LongestWait = 5 * time.Second
)

// Beat is how often a client must call, given how long it may stay away.
func Beat(reconnect unit.Duration) time.Duration { return min(LongestWait, reconnect.Std()/4) }

// Size is a window's, in characters.
type Size struct {
	Rows    uint16 `json:"rows"`
	Columns uint16 `json:"columns"`
}

// Ask gives input, or with Read waits for output. Any Ask shows that the client is still there.
type Ask struct {
	// Input starts At so many bytes into all the input, and with EOF is the last.
	Input []byte `json:"input,omitempty"`
	At    int64  `json:"at,omitempty"`
	EOF   bool   `json:"eof,omitempty"`
	Size  Size   `json:"size,omitzero"`
	Read  bool   `json:"read,omitempty"`
	// Seen counts the pieces that the client has, which the runner then forgets.
	Seen int64 `json:"seen,omitempty"`
}

// Validate refuses an Ask that no client would make.
func (a Ask) Validate() error {
	if a.At < 0 || a.Seen < 0 || len(a.Input) > LargestInput {
		return refuse.Errorf("a terminal takes at most %d bytes at once, and no position below 0", LargestInput)
	}
	return nil
}

// Reply answers an Ask.
type Reply struct {
	// Taken counts the bytes of all the input that the runner has.
	Taken int64 `json:"taken"`
	// Pieces answer Read, and follow those Seen.
	Pieces []Piece `json:"pieces,omitempty"`
	// Left is the time until the limit, and zero before Begun.
	Left unit.Duration `json:"left_seconds,omitempty"`
	// Trouble is the server's word that the runner cannot be reached just now, and Over that it never will be again.
	Trouble string `json:"trouble,omitempty"`
	Over    bool   `json:"over,omitempty"`
}

// Piece is some output, or a mark in it.
type Piece struct {
	Kind Kind   `json:"kind"`
	Data []byte `json:"data,omitempty"`
}

// Kind says what a Piece is.
type Kind string

// The kinds. A pseudo-terminal has only Stdout, and what environments print before Begun is Stderr.
const (
	Stdout Kind = "stdout"
	Stderr Kind = "stderr"
	// Warning is a sentence from croft.
	Warning Kind = "warning"
	// Begun comes before the task's first output, and Ended after its last.
	Begun Kind = "begun"
	Ended Kind = "ended"
)

// Warnings lists how long before the end of a time limit its user is warned, longest first.
func Warnings(limit time.Duration) []time.Duration {
	leads := []time.Duration{5 * time.Minute, time.Minute, 10 * time.Second}
	for i, lead := range leads {
		if lead <= limit/2 {
			return leads[i:]
		}
	}
	return []time.Duration{limit / 2}
}
