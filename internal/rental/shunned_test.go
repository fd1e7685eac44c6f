package rental

import (
	"testing"
	"time"

	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/price"
	"github.com/croft/croft/internal/core/rent"
)

func TestWhyAnOfferFailedIsToldOnlyToWhoOrderedIt(t *testing.T) {
	s, q := newShop(), rent.Quote{Offer: price.Offer{Machine: &price.Machine{}}}
	s.shun(&rent.Rental{Tenant: new(ledger.Owner(1))}, q, "there is no image hers", time.Time{})
	if hers, his := s.against("", q, 1), s.against("", q, 2); hers != "there is no image hers" || his == "" || his == hers {
		t.Errorf("she is told %q, and he %q", hers, his)
	}
}
