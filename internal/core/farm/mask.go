package farm

import (
	"slices"
	"strings"
)

// Masked is the farm with its own copy of the queues, whose channels are masked.
func (f Farm) Masked() Farm {
	f.Queues = slices.Clone(f.Queues)
	for i := range f.Queues {
		f.Queues[i].CondaChannels = MaskChannels(f.Queues[i].CondaChannels)
	}
	return f
}

// MaskChannels leaves out the passwords and tokens that conda channels' URLs may hold.
func MaskChannels(channels []string) []string {
	shown := slices.Clone(channels)
	for i, channel := range channels {
		if scheme, rest, isURL := strings.Cut(channel, "://"); isURL {
			rest, _, hasQuery := strings.Cut(rest[strings.LastIndex(rest, "@")+1:], "?")
			if before, token, found := strings.Cut(rest, "/t/"); found {
				_, after, _ := strings.Cut(token, "/")
				rest = before + "/t/***/" + after
			}
			if shown[i] = scheme + "://" + rest; hasQuery {
				shown[i] += "?***"
			}
		}
	}
	return shown
}
