package report

import (
	"encoding/csv"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/rent"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/seeded"
)

func TestMain(m *testing.M) { seeded.Main(m) }

var (
	zone = time.FixedZone("east", 2*60*60)
	now  = time.Date(2026, 3, 10, 12, 0, 0, 0, zone)
)

func ago(hours float64) time.Time { return now.Add(-time.Duration(hours * float64(time.Hour))) }

func name(o ledger.Owner) string { return []string{"root", "alice", "bob"}[o] }

func csvOf(t interface{ Fatal(...any) }, r Report) string {
	var text strings.Builder
	if err := r.WriteCSV(&text); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func TestADayOfTwoPeople(t *testing.T) {
	records := Records{Name: name, Uses: []ledger.Use{
		{Job: 1, Owner: 1, Name: "train", Queue: "q", Fleet: "here", From: ago(6), To: ago(2), Cards: 2, CPUs: unit.CPU, Readings: ledger.Readings{Measured: 4 * time.Hour, Idle: time.Hour}},
		{Job: 2, Owner: 2, Name: "small", Queue: "q", Fleet: "here", From: ago(2), To: now, Cards: 0.25, Readings: ledger.Readings{Measured: time.Hour, WholeCard: true}},
		{Job: 3, Owner: 2, Name: "burst", Queue: "q", Fleet: "pod", From: ago(1), To: now, Cards: 1},
		{Job: 4, Owner: 1, Name: "old", Queue: "q", Fleet: "here", From: ago(9), To: ago(4), Cards: 8},
	}, Spends: []rent.Spend{
		{Charge: rent.Charge{Job: 3, Queue: "q", Whose: rent.Whose{Owner: 2}, USD: 3 * unit.Dollar, From: ago(1.5), To: now}, Fleet: "pod"},
		{Charge: rent.Charge{Queue: "q", USD: unit.Dollar, From: ago(5), To: ago(3)}, Fleet: "pod"},
	}}
	const want = `job,name,person,gpu_hours,idle_share,cost_usd,cpu_hours,measured_gpu_hours,idle_is_whole_card,jobs
3,burst,bob,1,,3,0,0,false,1
,,,0,,0.5,0,0,false,0
1,train,alice,4,0.25,0,2,4,false,1
2,small,bob,0.5,0,0,0,0.25,true,1
`
	if got := csvOf(t, Build(Query{Since: ago(4), By: []Key{Job}}, records, now)); got != want {
		t.Errorf("got\n%s", got)
	}
	for user, want := range map[string]Figures{"bob": {GPUHours: 1, Cost: 3 * unit.Dollar, Jobs: 1}, "2": {GPUHours: 1, Cost: 3 * unit.Dollar, Jobs: 1}, "root": {}} {
		if got := Build(Query{User: user, Fleet: "pod"}, records, now).Total; got != want {
			t.Errorf("%s has %+v on pod", user, got)
		}
	}
	if r := Build(Query{By: []Key{Job}, Limit: 2}, records, now); len(r.Rows) != 2 || r.More != 3 || r.Total.Jobs != 4 || !r.Since.Equal(ago(9)) {
		t.Errorf("with a limit: %+v", r)
	}
}

func drawTime(t *rapid.T) time.Time { return ago(float64(rapid.IntRange(0, 40).Draw(t, "ago")) * 7.3) }

func drawRecords(t *rapid.T) (r Records, hours float64, cost unit.USD) {
	r.Name = name
	for range rapid.IntRange(0, 12).Draw(t, "records") {
		id, from, to := job.ID(rapid.IntRange(0, 5).Draw(t, "job")), drawTime(t), drawTime(t)
		if to.Before(from) {
			from, to = to, from
		}
		queue, fleet := rapid.SampledFrom([]string{"a", "b"}).Draw(t, "queue"), rapid.SampledFrom([]string{"x", "y"}).Draw(t, "fleet")
		if owner := ledger.Owner(id % 3); id == 0 || rapid.Bool().Draw(t, "spend") {
			c := rent.Charge{Job: id, Queue: queue, Whose: rent.Whose{Owner: owner}, USD: unit.USD(rapid.IntRange(1, 1e8).Draw(t, "usd")), From: from, To: to}
			r.Spends, cost = append(r.Spends, rent.Spend{Charge: c, Fleet: fleet}), cost+c.USD
		} else {
			u := ledger.Use{Job: id, Owner: owner, Queue: queue, Fleet: fleet, From: from, To: to, Cards: rapid.SampledFrom([]float64{0, 0.125, 1, 4}).Draw(t, "cards")}
			r.Uses, hours = append(r.Uses, u), hours+u.Cards*to.Sub(from).Hours()
		}
	}
	return r, hours, cost
}

func TestAccountsAddUpAcrossGroupingsWindowsAndTheSeries(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		records, hours, cost := drawRecords(t)
		same := func(what string, parts []Row, hours float64, cost unit.USD) {
			for _, row := range parts {
				hours, cost = hours-row.GPUHours, cost-row.Cost
			}
			if math.Abs(hours) > 1e-6 || cost != 0 {
				t.Fatalf("%s miss %v hours and %d millionths of a dollar", what, hours, cost)
			}
		}
		by, cut := rapid.SliceOfNDistinct(rapid.SampledFrom(Keys), 1, 4, rapid.ID).Draw(t, "by"), drawTime(t).Add(-time.Duration(rapid.IntRange(0, 1).Draw(t, "off"))*time.Hour)
		if cut.Equal(now) {
			cut = ago(1)
		}
		all, before, after := Build(Query{By: by}, records, now), Build(Query{By: by, Until: cut}, records, now), Build(Query{By: by, Since: cut}, records, now)
		same("the totals", []Row{{Figures: all.Total}}, hours, cost)
		same("two windows", []Row{{Figures: before.Total}, {Figures: after.Total}}, hours, cost)
		for _, r := range []Report{all, before, after} {
			var points []Row
			for _, p := range r.Series {
				points = append(points, Row{Figures: Figures{GPUHours: p.GPUHours, Cost: p.Cost}})
			}
			for what, rows := range map[string][]Row{"people": r.People, "queues": r.Queues, "fleets": r.Fleets, "rows": r.Rows, "points": points} {
				same(what, rows, r.Total.GPUHours, r.Total.Cost)
			}
			seen := map[string]bool{}
			for _, row := range r.Rows {
				key := fmt.Sprintf("%q", []string{row.Person, row.Queue, row.Fleet, row.Job})
				if seen[key] || row.IdleShare != nil || len(points) > mostPoints {
					t.Fatalf("%+v is there twice, or was never measured, or there are %d points", row, len(points))
				}
				seen[key] = true
			}
		}
	})
}

func FuzzCSVKeepsTextAsText(f *testing.F) {
	for _, text := range []string{"=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\rx", " =1", `"=1`, "a,\"b\"\nc", "a;=1", "＝1", "lr-sweep"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) {
			t.Skip()
		}
		rows, err := csv.NewReader(strings.NewReader(csvOf(t, Report{By: []Key{Job}, Rows: []Row{{Job: "1", Name: text, Figures: Figures{GPUHours: 1e-7}}}}))).ReadAll()
		if err != nil || len(rows) != 2 {
			t.Fatalf("%q: %v", rows, err)
		}
		got := rows[1][1]
		plain := strings.NewReplacer("'", "", "\r", "")
		if plain.Replace(got) != plain.Replace(text) || got != "" && strings.ContainsAny(got[:1], "=+-@\t\r") || strings.Contains(got, ";=") || text == "lr-sweep" && got != text {
			t.Errorf("%q became %q", text, got)
		}
		if hours, err := strconv.ParseFloat(rows[1][3], 64); err != nil || hours != 1e-7 || strings.Contains(rows[1][3], "e") {
			t.Errorf("the hours are %q", rows[1][3])
		}
	})
}

func TestTimes(t *testing.T) {
	for text, want := range map[string]time.Time{
		"now": now, " Today": ago(12), "yesterday": ago(36), "7d": ago(168), "1h 30m": ago(1.5), "2d ago": ago(48), "09:30": ago(2.5), "13:00": ago(23),
		"2026-03-09": ago(36), "2026-03": ago(228), "2026-03-10 11:00": ago(1), "2026-03-10t11:00": ago(1), "2026-03-10T09:00:00.0Z": ago(1),
	} {
		if got, err := ParseTime(text, now); err != nil || !got.Equal(want) {
			t.Errorf("%q: got %s, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "2026", "25:00", "-1d", "2026-02-30", "0001-01-01", "9999-01-01", "tomorrow", "99999d"} {
		if got, err := ParseTime(text, now); !refuse.Is(err) {
			t.Errorf("%q: got %s, %v", text, got, err)
		}
	}
}

func FuzzParseTime(f *testing.F) {
	for _, text := range []string{"7d", "09:30", "2026-03-10T09:00:00+02:00"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got, err := ParseTime(text, now); err != nil && !refuse.Is(err) || err == nil && !time.Unix(0, got.UnixNano()).Equal(got) {
			t.Errorf("got %s, %v", got, err)
		}
	})
}

func TestKeysAndWindows(t *testing.T) {
	if got, err := ParseKeys("User, queue,person"); err != nil || !slices.Equal(got, []Key{Person, Queue}) {
		t.Errorf("got %v, %v", got, err)
	}
	if _, err := ParseKeys("flet"); !refuse.Is(err) || !strings.Contains(err.Error(), `"fleet"`) {
		t.Errorf("got %v", err)
	}
	for _, q := range []Query{{Since: ago(-1)}, {Since: ago(1), Until: ago(1)}, {Limit: -1}} {
		if !refuse.Is(q.Validate(now)) {
			t.Errorf("%+v is accepted", q)
		}
	}
}
