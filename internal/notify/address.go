package notify

import (
	"errors"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/refuse"
)

var errAddress = errors.New("its address is link-local, multicast, unspecified or a cloud's metadata service")

// Check refuses a webhook that is seen to be out of bounds without looking up its name. An empty one is none.
func Check(webhook job.Webhook) error {
	if webhook == "" {
		return nil
	}
	u, err := url.Parse(string(webhook))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" {
		return refuse.Errorf("the webhook %s is not a valid http:// or https:// URL; correct it", webhook.Masked())
	}
	host := strings.TrimSuffix(strings.ToLower(u.Hostname()), ".")
	addr, err := netip.ParseAddr(host)
	if err == nil && barred(addr) || slices.Contains([]string{"metadata", "metadata.google.internal", "metadata.goog", "instance-data"}, host) {
		return refuse.Errorf("the webhook %s is refused, since %w; use another", webhook.Masked(), errAddress)
	}
	return nil
}

// barred reports whether an address could hand out a machine's credentials, or is no single host.
func barred(addr netip.Addr) bool {
	addr = addr.Unmap().WithZone("")
	if netip.MustParsePrefix("64:ff9b::/96").Contains(addr) { // NAT64
		bytes := addr.As16()
		addr = netip.AddrFrom4([4]byte(bytes[12:]))
	}
	// AWS and Google on IPv6, Alibaba, Azure's wire server, Oracle's older service.
	metadata := []string{"fd00:ec2::/32", "fd20:ce::254/128", "100.100.100.200/32", "168.63.129.16/32", "192.0.0.192/32"}
	return !addr.IsGlobalUnicast() && !addr.IsLoopback() ||
		slices.ContainsFunc(metadata, func(prefix string) bool { return netip.MustParsePrefix(prefix).Contains(addr) })
}
