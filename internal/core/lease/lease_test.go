package lease

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/croft/croft/internal/seeded"
)

func TestMain(m *testing.M) { seeded.Main(m) }

func TestGrantsAreAnOrderedSet(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var grants Grants
		var order []int
		attempts := map[int]int{}
		for _, task := range rapid.SliceOfN(rapid.IntRange(0, 7), 0, 60).Draw(t, "tasks") {
			if attempts[task] > 0 {
				grants.Remove(task)
				delete(attempts, task)
				order = slices.DeleteFunc(order, func(other int) bool { return other == task })
			} else {
				attempts[task], order = rapid.IntRange(1, 2).Draw(t, "attempt"), append(order, task)
				grants.Add(task, attempts[task])
			}
			var got []int
			gotAttempts := map[int]int{}
			for _, g := range grants {
				for task := g.First; task < g.First+g.Count; task++ {
					got, gotAttempts[task] = append(got, task), grants.Attempt(task)
				}
			}
			if !slices.Equal(got, order) || !maps.Equal(gotAttempts, attempts) || grants.Len() != len(order) || slices.ContainsFunc(grants, func(g Grant) bool { return g.Count < 1 }) {
				t.Fatalf("%v should be tasks %v with attempts %v", grants, order, attempts)
			}
		}
	})
}
