// Package report adds up use and spending, by person, queue, fleet and job.
package report

import (
	"time"

	"github.com/croft/croft/internal/core/unit"
)

// Report is what was used and spent in a window of time.
type Report struct {
	// Since is the first use on record if the query gave none, and Until is no later than now.
	Since time.Time `json:"since"`
	Until time.Time `json:"until"`
	Total Figures   `json:"total"`
	// Each of these adds up to the total, and has the dearest first, then the most GPU hours.
	People []Row `json:"people"`
	Queues []Row `json:"queues"`
	Fleets []Row `json:"fleets"`
	// Rows are grouped by By, in the same order. The query's limit left out More of them.
	By   []Key `json:"by"`
	Rows []Row `json:"rows"`
	More int   `json:"more_rows"`
	// Series has a point for each Step from Since. The last may cover less.
	Step   unit.Duration `json:"step_seconds"`
	Series []Point       `json:"series"`
}

// Figures are use and spending.
type Figures struct {
	// GPUHours and CPUHours were held, whether or not they were kept busy.
	GPUHours float64 `json:"gpu_hours"`
	CPUHours float64 `json:"cpu_hours"`
	// IdleShare is the part, from 0 to 1, of MeasuredGPUHours in which the cards ran nothing. It is nil if none was measured.
	IdleShare        *float64 `json:"idle_share"`
	MeasuredGPUHours float64  `json:"measured_gpu_hours"`
	// IdleIsWholeCard says that some readings covered a shared card, and so others' work too.
	IdleIsWholeCard bool     `json:"idle_is_whole_card"`
	Cost            unit.USD `json:"cost_usd"`
	Jobs            int      `json:"jobs"`
}

// Row is one group. What it is not grouped by is empty, as are the person and job of machines that a queue kept ready.
type Row struct {
	Person string `json:"person,omitempty"`
	Queue  string `json:"queue,omitempty"`
	Fleet  string `json:"fleet,omitempty"`
	Job    string `json:"job,omitempty"`
	Name   string `json:"name,omitempty"`
	Figures
}

// Point is one step of a series.
type Point struct {
	At       time.Time `json:"at"`
	GPUHours float64   `json:"gpu_hours"`
	Cost     unit.USD  `json:"cost_usd"`
}
