package prices

import (
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/croft/croft/internal/core/price"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/format/pricefeed"
)

// Feed is a public source of prices.
type Feed struct {
	Name string
	// Addresses are the feed's base address, and then its mirrors.
	Addresses []string
	Providers []string
	read      func(d *download, ctx context.Context, base, provider string, emit func(price.Offer)) error
}

// Feeds returns the feeds at their usual addresses, best first: the live one, then the one that dates its prices.
func Feeds() []Feed {
	return []Feed{
		{"vast", []string{"https://console.vast.ai"}, []string{"vast"}, (*download).vast},
		{
			"gpuhunt", []string{"https://dstack-gpu-pricing.s3.eu-west-1.amazonaws.com"},
			[]string{"aws", "azure", "cloudrift", "gcp", "lambda", "nebius", "oci", "runpod", "verda"}, (*download).gpuhunt,
		},
		{
			"skypilot", []string{"https://raw.githubusercontent.com/skypilot-org/skypilot-catalog/master", "https://skypilot-catalog.s3.us-east-1.amazonaws.com"},
			[]string{"aws", "cudo", "gcp", "lambda", "nebius", "oci", "runpod", "seeweb", "shadeform", "vast", "verda"}, (*download).skypilot,
		},
	}
}

// Providers returns those that any of feeds carries, sorted.
func Providers(feeds []Feed) []string {
	var names []string
	for _, feed := range feeds {
		names = append(names, feed.Providers...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// largestDownload is far past any feed's file, packed or not.
const largestDownload = 512 * unit.MiB

// errNotCarried is the error for a provider whose file a feed does not have.
var errNotCarried = errors.New("404 Not Found")

// download fetches feeds.
type download struct {
	// scratch is a folder for archives.
	scratch string
	now     time.Time
}

// fetch sends a request, a POST if it has a body, and hands a successful reply to read.
func fetch(ctx context.Context, address, body string, read func(io.Reader, http.Header) error) (err error) {
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, address, strings.NewReader(body))
	if err != nil {
		return err
	}
	defer func() {
		if inner, ok := errors.AsType[*url.Error](err); ok {
			err = inner.Err
		}
		switch {
		case err == nil:
			return
		case errors.Is(ctx.Err(), context.DeadlineExceeded):
			err = errors.New("it took too long (--timeout allows longer)")
		case errors.Is(err, io.ErrUnexpectedEOF):
			err = errors.New("the download was cut off")
		}
		err = fmt.Errorf("%s: %w", request.URL.Redacted(), err)
	}()
	if request.Header.Set("User-Agent", "croft"); body != "" {
		request.Header.Set("Content-Type", "application/json")
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = reply.Body.Close() }()
	switch reply.StatusCode {
	case http.StatusOK:
		return read(&capped{r: reply.Body}, reply.Header)
	case http.StatusNotFound:
		return errNotCarried
	case http.StatusTooManyRequests:
		return fmt.Errorf("%s; try again in a minute", reply.Status)
	}
	return errors.New(reply.Status)
}

// capped fails a stream that passes largestDownload, where io.LimitReader would make it look whole.
type capped struct {
	r    io.Reader
	read unit.Bytes
}

func (c *capped) Read(p []byte) (int, error) {
	if c.read > largestDownload {
		return 0, fmt.Errorf("it is larger than %s", largestDownload)
	}
	n, err := c.r.Read(p)
	c.read += unit.Bytes(n)
	return n, err
}

func (d *download) origin(source string, at time.Time) price.Origin {
	if at.IsZero() || at.After(d.now) {
		at = d.now
	}
	return price.Origin{Kind: price.Feed, Source: source, AsOf: price.Day(at)}
}

func (d *download) vast(ctx context.Context, base, _ string, emit func(price.Offer)) error {
	return fetch(ctx, base+"/api/v0/bundles/", pricefeed.VastSearch, func(body io.Reader, _ http.Header) error {
		return pricefeed.ReadVast(body, d.origin("vast", d.now), emit)
	})
}

func (d *download) skypilot(ctx context.Context, base, provider string, emit func(price.Offer)) error {
	return fetch(ctx, base+"/catalogs/v8/"+provider+"/vms.csv", "", func(body io.Reader, header http.Header) error {
		// The file has no date inside it.
		changed, _ := http.ParseTime(header.Get("Last-Modified"))
		return pricefeed.ReadSkyPilot(body, provider, d.origin("skypilot", changed), emit)
	})
}

func (d *download) gpuhunt(ctx context.Context, base, provider string, emit func(price.Offer)) error {
	theirs := provider
	if provider == "lambda" {
		theirs = "lambdalabs"
	}
	var version string
	var built time.Time
	err := fetch(ctx, base+"/v3/"+theirs+"/version", "", func(body io.Reader, _ http.Header) error {
		text, err := io.ReadAll(io.LimitReader(body, 64))
		if err != nil {
			return err
		}
		version = strings.TrimSpace(string(text))
		day, run, _ := strings.Cut(version, "-")
		if built, err = time.Parse("20060102", day); err != nil || strings.Trim(run, "0123456789") != "" {
			return fmt.Errorf("%.30q is not a version such as 20260720-1", version)
		}
		return nil
	})
	if err != nil {
		return err
	}
	file, err := scratchFile(d.scratch)
	if err != nil {
		return err
	}
	defer discard(file)
	return fetch(ctx, base+"/v3/"+theirs+"/"+version+"/catalog.zip", "", func(body io.Reader, _ http.Header) error {
		return unpack(body, file, theirs+".csv", func(member io.Reader) error {
			return pricefeed.ReadGPUHunt(member, provider, d.origin("gpuhunt", built), emit)
		})
	})
}

// unpack reads one member of a zip, whose index is at its end, by way of a file.
func unpack(body io.Reader, file *os.File, name string, read func(io.Reader) error) error {
	size, err := io.Copy(file, body)
	if err != nil {
		return err
	}
	archive, err := zip.NewReader(file, size)
	if err != nil {
		return fmt.Errorf("it is cut off or damaged (%w)", err)
	}
	member, err := archive.Open(name)
	if err != nil {
		return fmt.Errorf("it holds no readable %s", name)
	}
	defer func() { _ = member.Close() }()
	return read(&capped{r: member})
}
