package estimate

import (
	"slices"
	"strings"

	"github.com/croft/croft/internal/core/refuse"
)

// Match says how a name was tied to a built-in model.
type Match int

// The kinds of match.
const (
	Unknown Match = iota
	// Exact is the model's own name, or that of its chat or instruct version.
	Exact
	// Resembles is a name that contains the model's, as a mirror's, a quantised copy's or a fine-tune's does.
	// The caller must tell the user.
	Resembles
)

// FindModel looks a name up in the built-in table. It needs the family, the version and the size: a size alone is never enough.
func FindModel(name string) (Model, Match) {
	owner, words := nameWords(name)
	var best Model
	var bestWords []string
	for _, m := range &models {
		if _, want := nameWords(m.Name); len(want) > len(bestWords) && containsRun(words, want) {
			best, bestWords = m, want
		}
	}
	if bestWords == nil || countFunc(words, isSize) != countFunc(bestWords, isSize) {
		return Model{}, Unknown
	}
	if bestOwner, _ := nameWords(best.Name); len(words) == len(bestWords) && (owner == "" || owner == bestOwner) {
		return best, Exact
	}
	return best, Resembles
}

// NearestModel returns the built-in name that name is most likely a slip for, or "".
func NearestModel(name string) string {
	base := func(name string) string { return name[strings.LastIndexByte(name, '/')+1:] }
	bases := make([]string, len(models))
	for i, m := range &models {
		bases[i] = base(m.Name)
	}
	if at := slices.Index(bases, refuse.Nearest(base(name), bases)); at >= 0 {
		return models[at].Name
	}
	return ""
}

// QuantOf reads the storage that a repository's name advertises.
func QuantOf(name string) Quant {
	_, words := nameWords(name)
	has := func(run ...string) bool { return containsRun(words, run) }
	switch {
	case has("int", "8"), has("8bit"):
		return EightBit
	case has("awq"), has("gptq"), has("int", "4"), has("4bit"):
		return FourBit
	}
	return Unquantised
}

// nameWords splits "meta-llama/Llama-3.1-8B-Instruct" into its owner and llama, 3.1, 8b,
// without the words that never change a shape.
func nameWords(name string) (owner string, words []string) {
	name = strings.TrimRight(strings.ToLower(name), "/")
	if at := strings.LastIndexByte(name, '/'); at >= 0 {
		owner, name = name[:at], name[at+1:]
	}
	name, _, _ = strings.Cut(strings.Replace(name, "1_8b", "1.8b", 1), "-intermediate-step")
	for _, word := range strings.FieldsFunc(name, func(r rune) bool { return r == '-' || r == '_' || r == ' ' }) {
		switch word {
		case "meta", "hf", "instruct", "chat", "it", "pt", "base", "v1.0", "2507":
			continue
		}
		// "llama3.1" is "llama-3.1", but "a3b" and "v0.1" are whole.
		if at := strings.IndexAny(word, "0123456789"); at > 1 {
			words = append(words, word[:at])
			word = word[at:]
		}
		words = append(words, word)
	}
	return owner, words
}

// isSize recognises 8b, 8x7b, a3b and 135m.
func isSize(word string) bool {
	number := strings.TrimRight(strings.TrimPrefix(word, "a"), "bm")
	return len(number) > 0 && !strings.HasSuffix(word, number) && strings.Trim(number, "0123456789.x") == ""
}

func containsRun(words, run []string) bool {
	for i := range len(words) - len(run) + 1 {
		if slices.Equal(words[i:i+len(run)], run) {
			return true
		}
	}
	return false
}

func countFunc[T any](values []T, match func(T) bool) (n int) {
	for _, v := range values {
		if match(v) {
			n++
		}
	}
	return n
}
