package tokens

import (
	"strings"
	"testing"

	"github.com/pkoukk/tiktoken-go"
	loader "github.com/pkoukk/tiktoken-go-loader"
	"pgregory.net/rapid"
)

func TestCountsAsTiktokenDoes(t *testing.T) {
	tiktoken.SetBpeLoader(loader.NewOfflineLoader())
	reference, err := tiktoken.GetEncoding(Name)
	if err != nil {
		t.Fatal(err)
	}
	fragment := rapid.OneOf(rapid.StringN(0, 3, -1), rapid.SampledFrom([]string{
		" ", "  ", "\n", "\r\n", "\t", "\u00a0", "'s", "'LL", "'", "the", "Tokenization", "12345", "3.14", "...", "();", "数据集", "привет", "🙂", "é",
	}))
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(fragment, 0, 20).Draw(t, "text"), "")
		if got, want := Count(text), len(reference.EncodeOrdinary(text)); got != want {
			t.Fatalf("Count(%q) = %d, want %d", text, got, want)
		}
	})
}

func FuzzCount(f *testing.F) {
	f.Add("It's  1234\n\xff")
	f.Fuzz(func(t *testing.T, text string) {
		if n := Count(text); n > len(text) || n == 0 && text != "" {
			t.Fatalf("Count(%q) = %d", text, n)
		}
	})
}

func TestALongRunIsCountedInParts(t *testing.T) {
	if got, want := Count(strings.Repeat("a", 100*longestPiece)), 100*Count(strings.Repeat("a", longestPiece)); got != want {
		t.Errorf("%d tokens, want %d", got, want)
	}
}
