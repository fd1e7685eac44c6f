package cli

import (
	"bytes"
	"encoding/json"
	"slices"
	"time"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/price"
)

func (a *app) printOffersJSON(offers []price.Offer, period time.Duration) error {
	if a.screen.terminal || len(offers) == 0 {
		return printJSON(a, api.OffersOf(offers, period))
	}
	// A long table goes out in pieces, so that its JSON is never all in memory.
	const piece = 512
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	opening := "["
	for some := range slices.Chunk(offers, piece) {
		text.Reset()
		if err := encoder.Encode(api.OffersOf(some, period)); err != nil {
			return err
		}
		a.printf("%s%s", opening, text.Bytes()[len("["):text.Len()-len("]\n")])
		opening = ","
	}
	a.printf("]\n")
	return nil
}
