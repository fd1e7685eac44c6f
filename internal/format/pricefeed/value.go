package pricefeed

import (
	"strings"
	"time"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/price"
)

const million = 1_000_000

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
	for place := int64(million); i+1 < len(text); place /= 10 {
		if i++; text[i]-'0' > 9 {
			return 0, false
		}
		tenths += int64(text[i]-'0') * place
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

// dateCache reads each spelling of a date once.
type dateCache map[string]time.Time

// parse returns the day that text names in the first layout that fits.
func (c *dateCache) parse(text string, layouts ...string) (day time.Time, err error) {
	day, ok := (*c)[text]
	if ok {
		return day, nil
	}
	if *c == nil {
		*c = dateCache{}
	}
	text = strings.Clone(text)
	for _, layout := range layouts {
		if day, err = time.Parse(layout, text); err == nil {
			day = time.Date(day.Year(), day.Month(), day.Day(), 0, 0, 0, 0, time.UTC)
			(*c)[text] = day
			break
		}
	}
	return day, err
}
