// Package seeded makes a package's property tests the same on every run.
package seeded

import (
	"flag"
	"log"
	"testing"
)

// Main is a TestMain that fixes rapid's seed, unless -rapid.seed gives another.
func Main(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}
