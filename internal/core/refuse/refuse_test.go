package refuse

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
)

func TestMarkSurvivesWrapping(t *testing.T) {
	err := fmt.Errorf("outer: %w", errors.Join(io.ErrClosedPipe, Errorf("inner: %w", io.EOF)))
	if !Is(err) || !errors.Is(err, io.EOF) || !Is(Wrap(io.EOF)) {
		t.Errorf("a mark or a cause was lost in %v", err)
	}
	if Is(io.EOF) || Is(nil) || Wrap(nil) != nil {
		t.Error("something unmarked counts as a refusal")
	}
}

func TestHint(t *testing.T) {
	known := []string{"memory", "gpu", "priority"}
	const choices = "; choose from memory, gpu, priority"
	for word, want := range map[string]string{
		"memroy": `; did you mean "memory"?`, "GPU": `; did you mean "gpu"?`, "gup": `; did you mean "gpu"?`,
		"prior": `; did you mean "priority"?`, "zebra": choices, "": choices, strings.Repeat("gpu", 100): choices,
	} {
		if got := Hint(word, known); got != want {
			t.Errorf("Hint(%q) = %q, want %q", word, got, want)
		}
	}
	if got := Hint("zebra", nil) + Hint("zebra", make([]string, 31)); got != "" {
		t.Errorf("no choices, or too many, gave %q", got)
	}
}
