package job

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/croft/croft/internal/core/refuse"
)

func valuesOf(a Axis) []string {
	var values []string
	for i := range a.Len() {
		values = append(values, string(a.At(i)))
	}
	return values
}

func wantRefusal(t *testing.T, err error, want string) {
	t.Helper()
	if !refuse.Is(err) || !strings.Contains(err.Error(), want) {
		t.Errorf("got %.300v; want a refusal with %q", err, want)
	}
}

func TestParseAxis(t *testing.T) {
	for text, want := range map[string]string{
		"a,b,c": "a|b|c", "1..3": "1|2|3", "3..1": "3|2|1", "0..11:5": "0|5|10", "5..1:2": "5|3|1", "5..1:-2": "5|3|1",
		"-2..1": "-2|-1|0|1", "7..7": "7", "x,1..2,9": "x|1|2|9", `a\,b,c\d`: `a,b|c\d`, "008..010": "008|009|010",
		"1e-4,1.10,007": "1e-4|1.10|007", "../data,a..z,24GB..,1..": "../data|a..z|24GB..|1..", ",a": "|a", "a, b": "a| b",
		"-9223372036854775808..9223372036854775807:9223372036854775807": "-9223372036854775808|-1|9223372036854775806",
	} {
		axis, err := ParseAxis("k", text)
		if got := strings.Join(valuesOf(axis), "|"); err != nil || got != want {
			t.Errorf("%q gave %q, %v; want %q", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"": "no values", "0.1..0.5": "list the values", "0..1:0.1": "whole numbers", "1e-4..1e-2": "whole numbers",
		"1..5:0": "step of 0", "1..5:-1": "negative", "1..10..2": "colon", "0..1000000": "1,000,001 values",
		"1..1000000,x": "limit", "1..99999999999999999999": "64 bits", "a\x00": "NUL",
	} {
		_, err := ParseAxis("k", text)
		wantRefusal(t, err, want)
	}
}

func TestRangeIsNotExpanded(t *testing.T) {
	axis, err := ParseAxis("k", "0000001..1000000")
	if err != nil || len(axis.Values) > 0 || axis.Len() != MaxTasks || axis.At(41) != "0000042" {
		t.Errorf("got %+v, %v", axis.Range, err)
	}
}

func TestRangeMatchesALoop(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ends := rapid.IntRange(-50, 50)
		first, last, step := ends.Draw(t, "first"), ends.Draw(t, "last"), rapid.IntRange(1, 9).Draw(t, "step")
		axis, err := ParseAxis("k", fmt.Sprintf("%d..%d:%d", first, last, step))
		if first > last {
			step = -step
		}
		var want []string
		for n := first; min(first, last) <= n && n <= max(first, last); n += step {
			want = append(want, fmt.Sprint(n))
		}
		if got := valuesOf(axis); err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %v, %v; want %v", got, err, want)
		}
	})
}

func TestSpace(t *testing.T) {
	space := Space{Axes: []Axis{{Name: "a", Values: []Text{"x", "y"}}, {Name: "b", Range: Range{First: 1, Step: 1, Count: 3}}}}
	var got []string
	for task := range space.Len() {
		got = append(got, Format{{Param: "a"}, {Param: "b"}}.Render(space.At(task)))
	}
	if want := []string{"x1", "x2", "x3", "y1", "y2", "y3"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	huge := Space{Axes: slices.Repeat([]Axis{{Range: Range{Count: 1 << 62}}}, 4)}
	if (Space{}).Len() != 1 || huge.Len() != MaxTasks+1 {
		t.Errorf("the empty space has %d tasks and a huge one %d", Space{}.Len(), huge.Len())
	}
}

func FuzzParseAxis(f *testing.F) {
	f.Add(`a\,b,01..10:3,-1..-4`)
	f.Fuzz(func(t *testing.T, text string) {
		axis, err := ParseAxis("k", text)
		if err == nil {
			if err := (Space{Axes: []Axis{axis}}).Validate(); err != nil {
				t.Fatal(err)
			}
		} else if !refuse.Is(err) {
			t.Fatal(err)
		}
	})
}
