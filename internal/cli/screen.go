package cli

import (
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rivo/uniseg"
	"golang.org/x/term"
)

// colour is an ANSI graphic rendition.
type colour string

const (
	plain  colour = ""
	bold   colour = "1"
	dim    colour = "2"
	red    colour = "31"
	green  colour = "32"
	yellow colour = "33"
	cyan   colour = "36"
)

// screen is where some output goes.
type screen struct {
	file     *os.File
	terminal bool
	colours  bool
}

func screenOf(file *os.File) screen {
	terminal := term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
	return screen{file, terminal, terminal && os.Getenv("NO_COLOR") == ""}
}

// width is 0 where lines have no limit.
func (s screen) width() int {
	if !s.terminal {
		return 0
	}
	if columns, _, err := term.GetSize(int(s.file.Fd())); err == nil && columns > 0 {
		return columns
	}
	return 80
}

func (s screen) paint(c colour, text string) string {
	if !s.colours || c == plain || text == "" {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}

// printable escapes what could break a line or drive the terminal, so that users' text stays text.
func printable(text string) string {
	unsafe := func(r rune) bool {
		return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.Is(unicode.Bidi_Control, r)
	}
	if utf8.ValidString(text) && !strings.ContainsFunc(text, unsafe) {
		return text
	}
	var b strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if piece := text[:size]; unsafe(r) || r == utf8.RuneError && size == 1 {
			b.WriteString(strings.Trim(strconv.QuoteToASCII(piece), `"`))
		} else {
			b.WriteString(piece)
		}
		text = text[size:]
	}
	return b.String()
}

// columns is the width of printable text on a terminal.
func columns(text string) int {
	for i := range len(text) {
		if text[i] >= utf8.RuneSelf {
			return uniseg.StringWidth(text)
		}
	}
	return len(text)
}

// shorten cuts printable text to a width.
func shorten(text string, width int) string {
	if columns(text) <= width {
		return text
	}
	end, used := 0, 0
	for clusters := uniseg.NewGraphemes(text); clusters.Next(); {
		if used += clusters.Width(); used >= width {
			break
		}
		_, end = clusters.Positions()
	}
	return text[:end] + "…"
}

// bar draws a fraction.
func bar(fraction float64, width int) string {
	filled := max(0, min(width, int(fraction*float64(width)+0.5)))
	return strings.Repeat("█", filled) + strings.Repeat("░", width-filled)
}
