package pricefeed

import (
	"strconv"
	"time"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/price"
)

const million = 1_000_000

// placeValues are what the digits after a point are worth, in tenths of a millionth.
var placeValues = [...]int64{1_000_000, 100_000, 10_000, 1000, 100, 10, 1}

// plainDecimal reads digits with at most one point as millionths, rounding to the nearest. It takes less than a billion.
func plainDecimal[T string | []byte](text T) (millionths int64, ok bool) {
	i := 0
	for ; i < len(text) && text[i]-'0' <= 9; i++ {
		if millionths = millionths*10 + int64(text[i]-'0'); millionths >= 1e9 {
			return 0, false
		}
	}
	if millionths *= million; i == len(text) {
		return millionths, i > 0
	}
	if text[i] != '.' || len(text) == 1 {
		return 0, false
	}
	tenths := int64(0) // of a millionth
	for place := 0; i+1 < len(text); place++ {
		if i++; text[i]-'0' > 9 {
			return 0, false
		}
		if place < len(placeValues) {
			tenths += int64(text[i]-'0') * placeValues[place]
		}
	}
	return millionths + (tenths+5)/10, true
}

// setCards gives m a number of cards, in millionths. It reports whether that is whole cards or part of one.
func setCards(m *price.Machine, millionths int64) bool {
	if millionths < million {
		m.Count, m.Share = 1, int(millionths/1000)
		return m.Share > 0
	}
	m.Count = int(millionths / million)
	return millionths%million == 0 && m.Count <= gpu.MaxCount
}

// cardCache identifies each spelling of a card once, and lets its machines share the result.
type cardCache map[gpu.Listing]*gpu.Card

func (c cardCache) identify(l gpu.Listing) *gpu.Card {
	card, ok := c[l]
	if !ok {
		identified, _ := gpu.Identify(l)
		card = &identified
		c[l] = card
	}
	return card
}

// interner keeps one copy of each word that many rows repeat.
type interner map[string]string

func (i interner) of(word []byte) string {
	held, ok := i[string(word)]
	if !ok {
		held = string(word)
		i[held] = held
	}
	return held
}

// parseDay reads a date as people and spreadsheets write it. It does not guess whether 03/08/2026 starts with its day.
func parseDay(text string) (day time.Time, ok bool) {
	if serial, err := strconv.Atoi(text); err == nil && serial > 40_000 && serial < 80_000 {
		return time.Date(1899, time.December, 30+serial, 0, 0, 0, 0, time.UTC), true // a spreadsheet's count of days
	}
	for _, layout := range [...]string{
		"2006-1-2", "2006/1/2", "2006.1.2", "2006-01", "20060102", time.RFC3339, time.DateTime, "2006-01-02T15:04:05", "2006-01-02 15:04",
		"2.1.2006", "2/1/2006", "1/2/2006", "2 Jan 2006", "2 January 2006", "2-Jan-2006", "2-Jan-06", "Jan 2, 2006", "January 2, 2006",
	} {
		t, err := time.Parse(layout, text)
		if err != nil {
			continue
		}
		if t = time.Date(t.Year(), t.Month(), t.Day(), 0, 0, 0, 0, time.UTC); ok && !t.Equal(day) {
			return time.Time{}, false
		}
		day, ok = t, true
	}
	return day, ok
}
