package account

import (
	"testing"
	"time"
)

func TestWhichAccountsAreBarred(t *testing.T) {
	now := time.Unix(20_000*24*60*60, 0)
	for entry, want := range map[string]string{
		"":                                  "",
		"a:$y$salt$hash:19000:0:99999:7:::": "",
		"a:!:19000:0:99999:7:::":            "",
		"a:!*:19000::::::":                  "",
		"a:*:19000:::::20001:":              "",
		"a:*:19000:::::20000:":              "has expired",
		"a:*:19000:::::0:\n":                "has expired",
		"a:!$y$salt$hash:19000::::::":       "is locked",
	} {
		got := ""
		if err := barredBy(entry, now); err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", entry, got, want)
		}
	}
}
