// Package tokens counts text as the cl100k_base tokenizer does. Llama 3, Qwen
// and Phi-4 extend that vocabulary.
//
// The vocabulary is a library's. The counting is done here because the libraries
// need a backtracking regexp engine, whose start-up every croft command would pay.
package tokens

import (
	"bytes"
	"encoding/base64"
	"math"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/pkoukk/tiktoken-go-loader/assets"
)

// Name is the tokenizer's.
const Name = "cl100k_base"

// vocabulary gives each token's rank.
type vocabulary map[string]int32

// unpacked takes some milliseconds the first time. The file is part of the binary, so a failure is a bad build.
var unpacked = sync.OnceValue(func() vocabulary {
	table, err := assets.Assets.ReadFile(Name + ".tiktoken")
	if err != nil {
		panic(err)
	}
	// Lines are in order of rank. One string backs every key.
	var all []byte
	var ends []int
	for line := range bytes.Lines(table) {
		encoded, _, _ := bytes.Cut(line, []byte(" "))
		if all, err = base64.StdEncoding.AppendDecode(all, encoded); err != nil {
			panic(err)
		}
		ends = append(ends, len(all))
	}
	v, text, start := make(vocabulary, len(ends)), string(all), 0
	for rank, end := range ends {
		v[text[start:end]], start = int32(rank), end
	}
	return v
})

// longestPiece bounds the quadratic cost of merging. A longer run with no break is counted in parts.
const longestPiece = 256

// Count returns the number of tokens in text.
func Count(text string) (n int) {
	v := unpacked()
	for text != "" {
		piece := text[:pieceLength(text)]
		text = text[len(piece):]
		for ; len(piece) > longestPiece; piece = piece[longestPiece:] {
			n += v.merge(piece[:longestPiece])
		}
		n += v.merge(piece)
	}
	return n
}

// merge joins the pair of parts with the lowest rank until none is a token, and counts what is left.
func (v vocabulary) merge(piece string) int {
	if _, ok := v[piece]; ok {
		return 1
	}
	type part struct{ start, rankWithNext int32 }
	parts := make([]part, 0, longestPiece+1)
	for i := range int32(len(piece) + 1) {
		parts = append(parts, part{i, math.MaxInt32})
	}
	rate := func(i int) {
		parts[i].rankWithNext = math.MaxInt32
		if i+2 < len(parts) {
			if rank, ok := v[piece[parts[i].start:parts[i+2].start]]; ok {
				parts[i].rankWithNext = rank
			}
		}
	}
	for i := range parts {
		rate(i)
	}
	for {
		best := 0
		for i, p := range parts {
			if p.rankWithNext < parts[best].rankWithNext {
				best = i
			}
		}
		if parts[best].rankWithNext == math.MaxInt32 {
			return len(parts) - 1
		}
		parts = slices.Delete(parts, best+1, best+2)
		rate(best)
		rate(max(0, best-1))
	}
}

// pieceLength is the length of the first match of the tokenizer's pattern:
//
//	(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+
func pieceLength(text string) int {
	first, size := utf8.DecodeRuneInString(text)
	if first == '\'' {
		for _, ending := range [...]string{"s", "t", "re", "ve", "m", "ll", "d"} {
			if len(text) > len(ending) && strings.EqualFold(text[1:1+len(ending)], ending) {
				return 1 + len(ending)
			}
		}
	}
	if unicode.IsNumber(first) {
		digits := 0
		return skip(text, 0, func(r rune) bool { digits++; return digits <= 3 && unicode.IsNumber(r) })
	}
	if end := skip(text, size, unicode.IsLetter); unicode.IsLetter(first) || end > size && !isBreak(first) {
		return end
	}
	if end := skip(text, size, isSymbol); isSymbol(first) || end > size && first == ' ' {
		return skip(text, end, isBreak)
	}
	end := skip(text, 0, unicode.IsSpace)
	if at := strings.LastIndexAny(text[:end], "\r\n"); at >= 0 {
		return at + 1
	}
	if end > size && end < len(text) {
		// The last space belongs to what follows.
		_, last := utf8.DecodeLastRuneInString(text[:end])
		return end - last
	}
	return end
}

func isBreak(r rune) bool { return r == '\r' || r == '\n' }
func isSymbol(r rune) bool {
	return !unicode.IsSpace(r) && !unicode.IsLetter(r) && !unicode.IsNumber(r)
}

// skip returns where the run of matching runes that starts at from ends.
func skip(text string, from int, match func(rune) bool) int {
	return len(text) - len(strings.TrimLeftFunc(text[from:], match))
}
