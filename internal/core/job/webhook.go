package job

import (
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/croft/croft/internal/core/refuse"
)

// Webhook is a URL that is told of a job's end. Whoever has it can post there, so only its Masked form is shown.
type Webhook string

const longestWebhook = 2048

// webhookForm has the scheme, host and port as groups. Every % in what follows them must start an escape.
var webhookForm = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^((?i:https?))://(?:[\w.~!$&'()*+,;=:-]*(?:%[[:xdigit:]]{2}[\w.~!$&'()*+,;=:-]*)*@)?` +
		`([\w.-]+|\[[[:xdigit:]:.]+\])(?::(\d{1,5}))?(?:[/?#](?:[^%\x00-\x20\x7f]|%[[:xdigit:]]{2})*)?$`)
})

// ParseWebhook reads a URL, where "" is none. Its error shows nothing of the text.
func ParseWebhook(text string) (Webhook, error) {
	w := Webhook(strings.TrimSpace(text))
	return w, w.validate()
}

func (w Webhook) validate() error {
	if w == "" {
		return nil
	}
	if len(w) > longestWebhook {
		return refuse.Errorf("the webhook's URL is longer than %d bytes; use a shorter one", longestWebhook)
	}
	parts := webhookForm().FindStringSubmatch(string(w))
	if parts == nil {
		return refuse.Errorf("the webhook is not an http:// or https:// URL; write it whole, as in https://hooks.example.com/abc")
	}
	if port, err := strconv.ParseUint(parts[3], 10, 16); parts[3] != "" && (err != nil || port == 0) {
		return refuse.Errorf("the webhook's port is not from 1 to 65535; correct it")
	}
	return nil
}

// Masked keeps only the scheme and the host.
func (w Webhook) Masked() Webhook {
	if w == "" {
		return ""
	}
	parts := webhookForm().FindStringSubmatch(string(w))
	if parts == nil {
		return "********"
	}
	return Webhook(parts[1] + "://" + strings.TrimSuffix(parts[2]+":"+parts[3], ":") + "/********")
}
